name: web-app
from:
  template: base
files:
  app: /workspace
setup:
  - apt-get update -qq && apt-get install -qq --no-install-recommends nodejs npm >/dev/null
  - apt-get clean && rm -r /var/lib/apt/lists/*
  - npm install --no-audit --no-fund --omit-lockfile-registry-resolved && npm cache clean --force
  - printf 'node_modules\ndist\n' >.gitignore && git init -q && git add . && git commit -qm 'Start from the template'
services:
  vite: exec node_modules/.bin/vite
# This file needs React, so the golden checkpoint has that bundled already.
ready: { port: 5173, path: /node_modules/.vite/deps/react-dom_client.js }
