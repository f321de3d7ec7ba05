# A record, a ClientHello with `r` for its random bytes, and its extensions.
words: [db.test, "\x16\x03\x01\0", "\x14\x03\x03\0\x01\x01", "\x15\x03\x03\0\x02\x01\x5a", "\0\0\0\0"]
agrees:
  - {bytes: "%16%03%01%00H%01%00%00D%03%03rrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrr%00%00%02%13%01%01%00%00%19%00%10%00%05%00%03%02h2%00%00%00%0C%00%0A%00%00%07DB.test"}
  - {bytes: "%16%03%01%004%01%00%00%3B%03%03rrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrr%00%00%02%13%01%01%00%00%10%00%00%00%0C%00%16%03%01%00%0B%0A%00%00%07db.test"}
  - {bytes: "%16%03%01%00%2F%01%00%00%2B%03%03rrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrr%00%00%02%13%01%01%00%00%00"}
differs:
  - {bytes: "%16%03%01%00B%01%00%00%3E%03%03rrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrr%00%00%02%13%01%01%00%00%13%00%00%00%0F%00%0D%00%00%0Aother.test"}
  - {bytes: "%16%03%01%00A%01%00%00%3D%03%03rrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrr%00%00%02%13%01%01%00%00%12%00%00%00%0E%00%0C%00%00%09192.0.2.7"}
unreadable:
  - {bytes: "%16%03%01%00L%01%00%00H%03%03rrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrr%00%00%02%13%01%01%00%00%1D%00%00%00%19%00%17%00%00%07db.test%00%00%0Aother.test"}
  - {bytes: "%16%03%01%00R%01%00%00N%03%03rrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrr%00%00%02%13%01%01%00%00%23%00%00%00%0C%00%0A%00%00%07db.test%00%00%00%0F%00%0D%00%00%0Aother.test"}
unfinished:
  - {bytes: "%16%03%01%00%3F%01%00%00%3B%03%03rrrrrrrrr"}
not_tls: ["SSH-2.0-x\r\n"]
