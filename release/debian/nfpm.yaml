# release/build runs this from the root of the checkout.
name: busd
version: ${VERSION}
arch: ${ARCH}
section: net
maintainer: The busd project <busd@localhost>
description: |-
  Message broker with Azure Service Bus's semantics
  Queues, topics, sessions, dead letters, scheduling and transactions,
  on one node or a replicated cluster. Its command line, busctl, is installed
  as busdctl, since systemd has a busctl too.
license: Apache-2.0
depends: [adduser]
contents:
  - {src: "${PROGRAMS}/busd", dst: /usr/bin/busd, expand: true}
  # /usr/bin/busctl and its completions are systemd's.
  - {src: "${PROGRAMS}/busctl", dst: /usr/lib/busd/busctl, expand: true}
  - {src: ../lib/busd/busctl, dst: /usr/bin/busdctl, type: symlink}
  - {src: release/busd.service, dst: /lib/systemd/system/busd.service}
  # It may come to hold secrets, and systemd reads it as root.
  - {src: release/debian/default, dst: /etc/default/busd, type: config, file_info: {mode: 0600}}
  - {src: "${COMPLETIONS}/bash", dst: /usr/share/bash-completion/completions/busdctl, expand: true}
  - {src: "${COMPLETIONS}/zsh", dst: /usr/share/zsh/vendor-completions/_busdctl, expand: true}
  - {src: "${COMPLETIONS}/fish", dst: /usr/share/fish/vendor_completions.d/busdctl.fish, expand: true}
  - {src: LICENSE, dst: /usr/share/doc/busd/copyright}
  - {src: README.md, dst: /usr/share/doc/busd/README.md}
  - {src: docs, dst: /usr/share/doc/busd/docs, type: tree}
umask: 0o022
scripts:
  postinstall: release/debian/postinst
  preremove: release/debian/prerm
  postremove: release/debian/postrm
