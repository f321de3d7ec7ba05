words: [localhost, "\0\0\x01\0\x01", {bytes: "%C0%0C"}, "?aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"]
answered: ["id\x01\0\0\x01\0\0\0\0\0\x01\x03API\x04test\0\0\x01\0\x01\0\0)\x10\0\0\0\0\0\0\0"]
loopback: ["id\x01\0\0\x01\0\0\0\0\0\0\x01a\tlocalhost\0\0\x01\0\x01"]
empty: ["id\x01\0\0\x01\0\0\0\0\0\0\x03api\x04test\0\0\x1c\0\x01"]
refused:
  - "id\x01\0\0\x01\0\0\0\0\0\0\x08api.test\0\0\x01\0\x01"
  - "id\x01\0\0\x02\0\0\0\0\0\0\x03api\0\0\x01\0\x01"
  - "id\x28\0\0\x01\0\0\0\0\0\0"
ignored: [id]
