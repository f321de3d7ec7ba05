words: ["\r\n", "Host: ", "Proxy-Authorization: Basic ", "[::1]", "::ffff:", "0x7f", ":443", "\x05\x01\0\x03"]
accepted:
  - "CONNECT API.test.:443 HTTP/1.1\r\nHost: api.test\r\nProxy-Authorization: Basic Ym94Om1hZGUtdXA=\r\n\r\n"
  - "CONNECT [2001:db8::7]:22 HTTP/1.0\r\nHost: 127.0.0.1:8899\r\n\r\nrest"
  - {bytes: "%05%01%00%05%01%00%03%08api.test%01%BBrest"}
  - {bytes: "%05%01%02%01%03box%07made-up%05%01%00%01%C0%00%02%07%00%16"}
  - {bytes: "%05%02%00%02%05%01%00%04%20%01%0D%B8%00%00%00%00%00%00%00%00%00%00%00%07%00%16"}
refused:
  - "CONNECT api.test:443 HTTP/1.1\r\nHost: other.test\r\n\r\n"
  - "CONNECT 0x7f.1:443 HTTP/1.1\r\n\r\n"
  - {bytes: "%05%01%00%05%01%00%03%0Bother%00.test%01%BB"}
unfinished:
  - {bytes: "%05%01%00%05%01%00%03%08api"}
