words: [.git, GIT~1, "\u200c", .claude/worktrees, refs/heads/, "ref: ", DIRC, 0123456789012345678901234567890123456789]
none:
  - "src/main.c\nref: refs/heads/main\n"
  - "out/.envrc\n# pack-refs\n0123456789012345678901234567890123456789 refs/tags/v1\n^0123\n"
  - ".claude/worktrees/a/b.key\n0000 0123456789012345678901234567890123456789 T <t> 1 +0000\tWIP\n"
obeyed:
  - "out/policy\nDIRC\0\0\0\x02\0\0\0\x010123456789012345678901234567890123456789012345678901234567890123456789012345678901234567890123456789"
  - "app/MISE.toml."
dot_path:
  - ".unknown/file"
repository:
  - "out/.GIT/config"
  - "git~1"
impossible:
  - "../x"
