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
  # Both settings give freed memory back, which makes each restore a fifth smaller.
  vite: MIMALLOC_PURGE_DELAY=0 exec node --max-semi-space-size=2 node_modules/.bin/vite
ready:
  port: 5173
  # Loading the page once leaves it compiled in the golden checkpoint, for every clone.
  command: curl -fsS --fail-early 'localhost:5173/{,@vite/client,src/main.tsx,src/App.tsx,node_modules/.vite/deps/react-dom_client.js}' >/dev/null
