"""Keeps rules in the kernel's firewall, through nftables or iptables."""
