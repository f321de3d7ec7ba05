words: ["/**", "/*", "%2F", "%252f", "%3B", "%25", "%2A", "/.", ";", "?k=", "&k=", "[]", "%5B%5D", "+", "%20", _method=, DELETE, TRACE,
        "\na.example.test deny ANY /", "\na.example.test allow GET /"]
allow:
  - |
    GET a.example.test/a/b.txt?k=a+b&j=1
    *.example.test allow GET /a/*.txt?k=a*
    **.example.test deny ANY /a/secret/**
  - |
    POST b.a.example.test/a%2Fb/%C3%A9;v=1 DELETE
    b.*.example.test allow ANY /a%2Fb/**
denied_by_rule:
  - |
    GET a.example.test/./A;x/b%252Fc
    a.example.test allow GET /**
    a.example.test deny GET /a/*/c
  - |
    GET a.example.test/a/b
    a.example.test allow GET /**
    a.example.test deny GET /a/./b
  - |
    GET a.example.test//A;x/b%252Fc
    a.example.test allow GET /**
    a.example.test deny GET /a/*/c
  - |
    POST a.example.test/a?j=1;k%5B%5D=b&_method=delete
    a.example.test allow ANY /**
    a.example.test deny DELETE /a?k=b
no_matching_rule:
  - |
    GET a.example.test/key.pem;.txt?k=a&k=b
    a.example.test allow GET /*.txt
    a.example.test allow GET /**?k=a
host_not_allowed: ["GET example.test/\n*.example.test allow GET /", POST a.example.test/mcp]
bad_rule: ["GET a.example.test/\na.example.test allow GET /a**"]
