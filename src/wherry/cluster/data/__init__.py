"""What a cluster keeps: where its objects are stored, and how they are backed up, moved and upgraded."""
