name: base
from:
  debian: trixie
  packages: [ca-certificates, curl, git, procps, python3, python3-pip, python3-venv, python-is-python3]
env:
  PIP_BREAK_SYSTEM_PACKAGES: 1 # The whole system is the agent's to break.
  PIP_ROOT_USER_ACTION: ignore
setup:
  - git config --system user.name agent
  - git config --system user.email agent@sandbox.invalid
  - git config --system init.defaultBranch main
