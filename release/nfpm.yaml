# The .deb and the .rpm. Sources are relative to the tree that the tarball holds.
name: keelson
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: admin
maintainer: The Keelson authors
license: Apache-2.0
description: |-
  Build and run a self-hosted Kubernetes cluster
  The control plane is made of DaemonSets, and outlives a power cut or a bad edit.
# An operator's machine needs neither a runtime nor a kubelet. On a node, bootstrap check names what is missing.
suggests: [containerd, kubelet]
rpm:
  buildhost: localhost
contents:
  - {src: bin/bootstrap, dst: /usr/bin/bootstrap}
  - {src: lib/keelson, dst: /usr/lib/keelson, type: tree}
  - {src: share/doc/keelson, dst: /usr/share/doc/keelson, type: tree}
  - {src: share/man/man1/*, dst: /usr/share/man/man1/}
  - {src: share/bash-completion/completions/bootstrap, dst: /usr/share/bash-completion/completions/bootstrap}
  - {src: share/fish/vendor_completions.d/bootstrap.fish, dst: /usr/share/fish/vendor_completions.d/bootstrap.fish}
  - {src: share/zsh/site-functions/_bootstrap, dst: /usr/share/zsh/site-functions/_bootstrap, packager: rpm}
  - {src: share/zsh/site-functions/_bootstrap, dst: /usr/share/zsh/vendor-completions/_bootstrap, packager: deb}
