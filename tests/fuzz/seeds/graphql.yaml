words: ["query ", "mutation ", "subscription ", "fragment F on T ", "...F", "... on T", "@skip(if: true)", '"""', '\"""', '\u{1}', "#", "$v",
        '"operationName":', '"extensions":', persistedQuery, "&query=", "&extensions=", "%25"]
read:
  - "{ viewer { login } other: node(id: -1.5e+3) @include(if: $v) }"
  - |
    query Q($a: [In!]! = [{b: 1}] @d) { ...F ... on T { b } } # mutation { c }
    mutation M { add(text: """ } \""" """, s: "} \" \u00e9") }
    fragment F on T { a ...F }
  - '[{"query": "query A { a } mutation B { b }", "operationName": "A", "variables": {}}, {"query": "{ c }", "extensions": {"a": 1}}]'
  - "?query=query+Q%7Ba%7D&operationName=Q&variables=%7B%7D&extensions=%7B%7D"
unreadable:
  - "#\r mutation { b }\n{ a }"
  - '{"query": "{ a }", "qu\u0065ry": "mutation { b }"}'
  - "?query={a}%23%250Amutation{b}"
