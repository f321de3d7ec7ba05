words: ["0000", refs/heads/, "shallow ", push-cert, " push-options", .lock, "@{", '"operation":', '"Operation":', '"download"']
read:
  - "0083aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb refs/heads/main\0 report-status side-band-64k\n0062aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa 0000000000000000000000000000000000000000 refs/tags/v10000PACK"
  - "0035shallow aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa\n00700000000000000000000000000000000000000000 bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb refs/heads/a\0 push-options0000000bci.skip0000"
  - "0092aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb refs/heads/a0000"
  - "0000"
  - '{"operation": "upload", "objects": [{"oid": "1", "size": 2}]}'
unreadable:
  - "006aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb refs/heads/a/../main0000"
  - "001dpush-cert\0 report-status\n0000"
  - '{"operation": "download", "OPERATION": "upload"}'
