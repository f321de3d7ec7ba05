words: ["https://", "http://", "*.", "**.", "::ffff:", "64:ff9b::", "2002:", "0x", ":443", "%2e", "%252e", "/..;", xn--]
matched:
  - |
    **.example.test
    b.*.example.test
    http://*.example.test:8080/
    https://B.a.example.test./a/%2F;b?c=d
    http://a.example.test:8080
  - |
    [2001:db8::7]:8443
    192.0.2.7
    192.0.2.0/27
    2001:db8::/33
    https://[2001:DB8:0::7]:8443/
    https://192.0.2.7
unmatched: ["*.example.test\nhttps://example.test/a/%252e%252e/b\nhttps://[::ffff:10.0.0.1]"]
no_url: ["https://0x7f.1\nhttps://a@b.test\n*.test\n90s\n2031-01-31T18:00:00.5+02:00"]
