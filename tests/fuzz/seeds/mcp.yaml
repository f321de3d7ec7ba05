words: ['"method":', '"Method":', '"params":', '"name":', '"NAME":', '"id":', '"result":', '"tools/call"', notifications/, '\u0000', '\u017f', drop, 1e999]
read:
  - '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "search", "arguments": {"name": "a:\\"}}}'
  - '[{"id": "a", "method": "tools\/call", "params": {"name": "s_drop"}}, {"id": 2.5, "method": "resources/read"}]'
free:
  - '[{"id": 1, "method": "initialize"}, {"method": "notifications/initialized"}, {"id": 1, "result": {}}]'
unreadable:
  - '{"id": 1e999, "method": "ping"}'
  - '{"method": "tools/call", "params": {"name": "search", "Name": "drop"}}'
  - '{"method": "ping", "method": "tools/call"}'
  - '{"method": "Tools/Call"}'
