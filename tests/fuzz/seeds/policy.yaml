words: ["&a ", "*a", "? ", "|\n", "!!str ", "---\n", "...\n", '"\e"', '"\n"', "\r\n", "deny: ", "ask: ", "allow: ", "tunnel: true", "websocket: true",
        "reason: ", "limit: ", "expires: ", "approved: true", "delete: true", "options: true", "/**", "%2F", "preset:", "address: ", "at: "]
loaded:
  - |
    version: 1
    include: [other.yaml]
    endpoints:
      - host: api.test  # a comment
        provider: github
        allow:
          - GET|POST /repos/*/a*.txt?k=v*
          - {request: GET /events, websocket: true, expires: 2031-01-31T18:00:00Z, limit: 5/minute}
        deny:
          - {request: ANY /repos/**/keys, reason: No keys.}
      - {host: "*.db.test:5432", addresses: [10.0.0.0/8], tunnel: true}
  - |
    version: 1
    unlisted: ask
    endpoints:
    - host: api.test
      allow: &rules
      - {git: fetch, repo: /acme/*}
      - {git: push, repo: /acme/a, refs: [refs/heads/agent/**], delete: true}
      - {request: POST /graphql, graphql: {operation: mutation, fields: [add*]}, approved: true}
      ask: [{request: ANY /mcp, mcp: {tools: [send_*], methods: [resources/read]}}]
    - {host: "http://[2001:db8::7]", deny: [GET /]}
  - |
    {version: 1, endpoints: [{host: api.test, allow: [GET /a]}],
     box: {read: [~/a], write: [b], hide: ["**/*.key"], env: [A, B=c], host_ports: [5432], publish: [5173]},
     tests: [{request: GET https://api.test/a, expect: allow, headers: {X-A: b}, at: 2031-01-31T18:00:00Z},
             {request: POST https://api.test/b, body: "{}", expect: deny, code: no_matching_rule, reason: No.}]}
  - "version: 1\ninclude: [{preset: claude-code, provider: anthropic}]\n"
imported:
  - |
    {"network": {"allowedDomains": ["*.a.test", "git.test:22"], "deniedDomains": ["b.a.test"], "deniedDomainReasons": {"b.a.test": "No."},
                 "allowRead": ["docs.test/guide"], "denyWrite": [{"path": "docs.test/**/x", "unless": ["docs.test/mine"]}]},
     "filesystem": {"allowWrite": ["~/out/**"], "denyRead": ["**/.env"]}}
  - |
    version: 1
    network_policies:
      tools:
        endpoints:
          - {host: a.test, port: 443, enforcement: enforce, protocol: rest, deny_rules: [{method: "*", path: "/k?y[sz]"}],
             rules: [{allow: {method: get, path: /a/*, query: {tag: {any: [a b]}}}}]}
          - {host: b.test, port: 443, protocol: graphql, path: /q, rules: [{allow: {operation_type: mutation, fields: [add*]}}]}
          - {host: c.test, port: 443, protocol: mcp, path: /m, rules: [{allow: {tool: search}}]}
          - {host: "**.d.test", ports: [5432], protocol: tcp, allowed_ips: [10.0.0.0/8]}
          - {host: e.test, port: 80, protocol: websocket, access: read-write}
  - |
    transforms:
      - name: allowlist
        config: {domains: ["*.a.test"], cidrs: [192.0.2.7/32], rules: [{host: b.test, methods: [post], paths: [/v1/*, "/f?"]}]}
      - {name: secrets, config: {secrets: [{source: {type: env, var: KEY}, rules: [{host: b.test}]}]}}
refused:
  - "version: 1\nendpoints: [{host: a.test, alow: [GET /]}]\n"
  - "version: 1\ninclude: [p]\n"
  - "version: 1\nendpoints:\n- host: 'a.test\n"
