#!/bin/sh
echo "Content-Type: text/plain"
echo
echo "Hello from $(hostname), a real container on wherry."
