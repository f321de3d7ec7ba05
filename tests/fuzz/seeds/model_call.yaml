words: ['"tools":', '"type":', '"url":', '"source":', '"content":', '"input":', '"mcp_servers":', '"external_web_access":', '"usage":', '"mcp"', '"web_search"', '"data:', 'data: ', '\u0074', '\"', '\\', 'false']
passed:
  - '{"tools": [{"type": "web_search", "external_web_access": false}, {"name": "a", "input_schema": {"url": "http://a"}}]}'
  - '{"messages": [{"content": [{"url": "http://a", "type": "web_search_result"}, {"source": {"url": "data:,"}}]}]}'
  - '{"model": "m", "usage": {"input_tokens": 3, "iterations": [{"output_tokens": 4}]}, "text": "a\\\"b\\"} '
refused:
  - '{"\u0074ools": [{"type": "function", "type": "mcp"}]}'
  - '{"messages": [{"content": [{"source": {"url": "http://a", "type": "url"}}]}]}'
  - '{"tools": [{"urlContext": {}}], "mcp_servers": [{}]}'
unreadable:
  - '{} {"tools": [{"type": "mcp"}]}'
  - '{"tools": [{"type": mcp}]}'
  - "data: {\"choices\": [], \"usage\": {\"prompt_tokens\": 3}}\r\n\r\ndata: [DONE]\n\n"
  - {bytes: " data:   {%22model%22: %22m%22, %22model%22: %22m%22%22web_search%22%22 : %22-%22, %22model%22: %22m%22%22 ta: {%22choi%22%0A%22%22E]%0A%0A %5C%22%0Ada%CDn%22url%22:cputa%22}]%0A%B5%B5%B5}%88}%5C}"}
