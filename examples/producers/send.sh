#!/bin/sh
# Usage: send.sh KAFKA TOPIC AGENT
echo '{"text": "Is order 1042 paid?", "source": "shop"}' | kcat -P -b "$1" -t "$2" -k "$3"
