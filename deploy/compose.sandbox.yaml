# Lets bubblewrap work in the workers. They stay unprivileged, with no capability.
services:
  worker:
    security_opt:
      - seccomp=unconfined  # the default profile refuses new user namespaces
      - apparmor=unconfined  # the default profile refuses mounts
      - systempaths=unconfined  # no fresh /proc can be mounted while parts of it are masked
