# scripts/dist sets the variables, and lays the files out in STAGE.
name: gpu-hook
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: admin
maintainer: The gpu-hook project
description: |
  Give a container the host's GPU driver
  An OCI hook for NVIDIA, AMD and Intel GPUs. Installing it changes no engine;
  `gpu-hook install ENGINE` does that.
contents:
  - {src: "${STAGE}/usr/bin/gpu-hook", dst: /usr/bin/gpu-hook, expand: true}
  - {src: "${STAGE}/usr/lib/systemd/system/*", dst: /usr/lib/systemd/system/, expand: true}
  - {src: "${STAGE}/usr/share/gpu-hook", dst: /usr/share/gpu-hook, type: tree, expand: true}
  - {src: "${STAGE}/usr/share/man/man1/*", dst: /usr/share/man/man1/, expand: true}
  - {src: "${STAGE}/usr/share/bash-completion/completions/*", dst: /usr/share/bash-completion/completions/, expand: true}
  - {src: "${STAGE}/usr/share/zsh/site-functions/*", dst: /usr/share/zsh/site-functions/, expand: true, packager: rpm}
  - {src: "${STAGE}/usr/share/zsh/site-functions/*", dst: /usr/share/zsh/vendor-completions/, expand: true, packager: deb}
scripts:
  preremove: packaging/preremove
rpm:
  buildhost: localhost
