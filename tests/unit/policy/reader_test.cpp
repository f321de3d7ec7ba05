// Each reader against bodies that were written from a known meaning, and against damaged ones.

#include <fmt/core.h>

#include <random>

#include "body_reading.hpp"
#include "support/catch.hpp"

namespace {

using namespace body_reading;

std::string command(const std::string& ref) { return fmt::format("{0:1<40} {0:2<40} {1}", "", ref); }

std::string repeated(const std::string& text, int times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

class BodyWriter {
 public:
  explicit BodyWriter(unsigned seed) : random_(seed) {}

  std::size_t below(std::size_t limit) { return random_() % limit; }
  std::string pick(const std::vector<std::string>& words) { return words[below(words.size())]; }

  // With escapes where none is needed.
  std::string json_text(const std::string& text) {
    std::string out = "\"";
    for (const char c : text) {
      const bool escapes = is_control(c) || c == '"' || c == '\\' || (c > 0 && c < 127 && below(10) == 0);
      out += escapes ? fmt::format("\\u{:04x}", static_cast<int>(c)) : std::string(1, c);
    }
    return out + "\"";
  }

  std::string json_object(std::vector<std::pair<std::string, std::string>> members) {
    std::shuffle(members.begin(), members.end(), random_);
    std::string out;
    for (const auto& [key, value] : members)
      out += (out.empty() ? "" : ",") + json_text(key) + pick({":", " :\n"}) + value;
    return "{" + out + "}";
  }

  std::string document(Texts& expected) {
    std::string out;
    fragments_.clear();
    for (std::size_t n = 1 + below(2); n > 0; --n) {
      const std::string kind = pick({"query", "mutation", "subscription"});
      if (kind != "query" || below(2) == 0) {
        out += kind + gap() + pick({"", "mutation", "Q"}) + pick({"", "($a: [In!]! = [{b: 1}] @d, $c: T)"});
      }
      out += selections(kind, &expected, 0) + gap();
    }
    return below(2) == 0 ? fragments_ + out : out + fragments_;
  }

  std::string damaged(std::string text) {
    for (std::size_t n = 1 + below(3); n > 0 && !text.empty(); --n) {
      const std::size_t at = below(text.size());
      text.replace(at, below(3), pick({"", "\"", "\\", "{", "}", "#", "0", "\"\"\"", "...", "\xff", {'\0'}}));
    }
    return text;
  }

 private:
  std::string gap() { return pick({" ", "\n", ", ", "\t", "\r\n", " # mutation { \"x } \xc3\xa9\n"}); }
  std::string name() {
    return pick({"a", "b_2", "query", "mutation", "fragment", "on", "true", "__typename"});
  }

  std::string value(int depth) {  // NOLINT(misc-no-recursion)
    if (depth < 3 && below(3) == 0)
      return "[" + value(depth + 1) + gap() + "{" + name() + ":" + value(depth + 1) + "}]";
    return pick({"$v", "-1.5e+3", "0", "null", "ENUM", R"("")", R"("} mutation { x # \" \\")", R"("\u00e9")",
                 "\"\"\" ) } \n mutation \" \\\"\"\" { # \"\"\""});
  }

  // `expected` is null below the top level.
  std::string selections(const std::string& kind, Texts* expected, int depth) {  // NOLINT(misc-no-recursion)
    std::string out = "{" + gap();
    for (std::size_t n = 1 + below(3); n > 0; --n) {
      const std::size_t choice = depth > 3 ? 0 : below(6);
      if (choice == 4) {
        out += "..." + pick({"", " on T", " @skip(if: true)"}) + selections(kind, expected, depth + 1);
      } else if (choice == 5) {
        const std::string fragment = "F" + std::to_string(++fragment_count_);
        const std::string body = selections(kind, expected, depth + 1);
        fragments_ += fmt::format(" fragment {} on T {}", fragment, body);
        out += "..." + fragment + pick({"", " ..." + fragment});
      } else {
        const std::string field = name();
        if (expected != nullptr) expected->insert(fmt::format("graphql {} {}", kind, field));
        out += (below(3) == 0 ? name() + ":" + gap() : "") + field;
        if (below(2) == 0) out += "(" + name() + ":" + value(0) + ")";
        if (choice == 3) out += selections(kind, nullptr, depth + 1);
      }
      out += gap();
    }
    return out + "}";
  }

  std::mt19937 random_;
  std::string fragments_;
  int fragment_count_ = 0;
};

}  // namespace

TEST_CASE("root fields are found in any document, however it is carried") {
  for (unsigned seed = 0; seed < 400; ++seed) {
    BodyWriter writer(seed);
    Texts expected;
    const std::string document = writer.document(expected);
    INFO(document);
    REQUIRE(document_actions(document) == expected);
    REQUIRE(actions_in(BodyKind::graphql,
                       {"", "/?operationName=Q&query=" + percent_encode(document), "GET"}) == expected);
    const std::string one =
        writer.json_object({{"query", writer.json_text(document)}, {"variables", R"({"query": "a:\\"})"}});
    REQUIRE(actions_in(BodyKind::graphql, {one}) == expected);
    const std::string other = writer.json_object({{"query", writer.json_text(writer.document(expected))}});
    REQUIRE(actions_in(BodyKind::graphql, {fmt::format("[{},{}]", one, other)}) == expected);

    // Whatever damage does to the start, a mutation on a line of its own at the end is seen, or all is
    // refused.
    const Texts read = document_actions(writer.damaged(document) + "\nmutation Last { last }");
    REQUIRE((read == unreadable || read.contains("graphql mutation last")));
  }
}

TEST_CASE("GraphQL that servers could read in two ways is unreadable") {
  for (const char* document :
       {"", "# only", "{}", "{ a", "{ a } }", "type T { a: Int }", "Query { a }", "{ ...F }", "{ a(b: 1x) }",
        "{ ...F } fragment F on T { ...F }", "{ ...F } fragment F on T { a } fragment F on T { b }",
        "#\r mutation { b }\n{ a }", "#\xe2\x80\xa8 mutation { b }\n{ a }", "{ a(b: \"\n\") }",
        "{ \xc3\xa9 }", R"({ a(b: "\u00", c: "") })", R"({ a(b: """x\\""" """) })",
        R"({ a(b: ["""x"""" "]) })"}) {
    INFO(document);
    CHECK(document_actions(document) == unreadable);
  }
  CHECK(document_actions("{ ...F } fragment F on T { a ...F }") == Texts{"graphql query a"});
  CHECK(document_actions(repeated("{a", 64) + repeated("}", 64)) != unreadable);
  CHECK(document_actions(repeated("{a", 65) + repeated("}", 65)) == unreadable);
  CHECK(document_actions("{a(b:" + repeated("[", 100'000)) == unreadable);
  CHECK(document_actions(repeated("{...F}", 2000) + "fragment F on T {" + repeated("a ", 2000) + "}") ==
        unreadable);

  for (const char* body :
       {"[]", "[[]]", "{}", "null", R"({"query": 1})", R"({"query": "{a}"} {})",
        R"({"query": "{a}", "query": "{a}"})", R"({"query": "{a}", "qu\u0065ry": "{b}"})",
        R"({"query": "{a}", "QUERY": "{b}"})", R"({"query": "{a}", "id": "7"})",
        R"({"query": "{a}", "variables": {"v": 1, "v": 2}})", R"({"query": "{a}", "extensions": "x"})",
        R"({"query": "{a}", "extensions": {"operationId": "7"}})", "\xef\xbb\xbf{\"query\": \"{a}\"}"}) {
    INFO(body);
    CHECK(actions_in(BodyKind::graphql, {body}) == unreadable);
  }
  for (const char* target :
       {"/", "/?query={a}&query={a}", "/?query={a}&Query={b}", "/?query={a}&query[]={b}", "/?query={a}&id=1",
        "/?x=1;query={b}&query={a}", "/?query={a}%23%250Amutation{b}", "/?query={a}&%2571uery={b}",
        "/?query={a}&extensions={%22persistedQuery%22:1}"}) {
    INFO(target);
    CHECK(actions_in(BodyKind::graphql, {"", target, "GET"}) == unreadable);
  }
  CHECK(actions_in(BodyKind::graphql, {"{}", "/?query={a}", "GET"}) == unreadable);
}

TEST_CASE("the head must leave no doubt about a JSON body") {
  const auto reads = [](const std::string& target, const HeaderList& headers) {
    return actions_in(BodyKind::graphql,
                      {R"({"query": "{a}", "extensions": {}})", target, "POST", headers}) != unreadable;
  };
  const std::pair<std::string, std::string> json{"Content-Type", "application/json"};
  CHECK(reads("/?trace=1",
              {{"content-type", "Application/JSON; charset=UTF-8"}, {"Content-Encoding", "identity"}}));
  for (const char* type :
       {"text/plain", "application/x-www-form-urlencoded", "application/json; charset=utf-16",
        "application/x-www-form-urlencoded,a+json", "multipart/form-data; boundary=x"}) {
    CHECK_FALSE(reads("/", {{"Content-Type", type}}));
  }
  for (const HeaderList& headers : std::vector<HeaderList>{{},
                                                           {json, json},
                                                           {json, {"Content_Type", "text/plain"}},
                                                           {json, {"Content-Encoding", "br"}},
                                                           {json, {"X-HTTP-Method", "GET"}}}) {
    CHECK_FALSE(reads("/", headers));
  }
  for (const char* target : {"/?query=x", "/?a=1;QUERY=x", "/?_json[][query]=x", "/?operation_name=x"})
    CHECK_FALSE(reads(target, {json}));
}

TEST_CASE("a push gives the same refs however it is cut into pieces") {
  for (unsigned seed = 0; seed < 400; ++seed) {
    BodyWriter writer(seed);
    const std::size_t digits = writer.below(2) == 0 ? 40 : 64;
    const bool has_options = writer.below(4) == 0;
    std::string body = writer.below(4) == 0 ? packet("shallow " + std::string(digits, 'a') + "\n") : "";
    Texts expected;
    for (std::size_t n = 1 + writer.below(4); n > 0; --n) {
      const std::string ref =
          "refs/" + writer.pick({"heads/main", "tags/v1.0", "heads/a/\xc3\xa9", "for/x%r=a"});
      const bool deletes = writer.below(3) == 0;
      std::string line = fmt::format("{} {}{} {}", std::string(digits, 'b'), std::string(digits - 1, '0'),
                                     deletes ? 0 : 1, ref);
      if (expected.empty())
        line += std::string(1, '\0') + " report-status" + (has_options ? " push-options" : "");
      body += packet(line + writer.pick({"", "\n"}));
      expected.insert((deletes ? "git delete " : "git push ") + ref);
      if (has_options) expected.insert("git options " + ref);
    }
    body += "0000";
    const std::string pack = packet(command("refs/heads/in-the-pack")) + "0000";
    const auto read = [&](const std::string& bytes, std::size_t limit = 9999) {
      return actions_in(BodyKind::git_push, {bytes, "/", "POST", {}, 1 + writer.below(90), limit});
    };
    INFO(printable(body));
    REQUIRE(read(body + pack, body.size()) == expected);
    REQUIRE(read(body + pack, body.size() - 1) == unreadable);
    REQUIRE(read(body.substr(0, writer.below(body.size()))) == unreadable);
    const std::string damaged = writer.damaged(body);
    REQUIRE(read(damaged) == actions_in(BodyKind::git_push, {damaged}));
  }
}

TEST_CASE("a push that is not plainly a list of refs is unreadable") {
  CHECK(actions_in(BodyKind::git_push, {"0000"}).empty());
  const std::string good = packet(command("refs/heads/a"));
  for (const std::string& start :
       {std::string("0000") + good, good + "0001", good + "0004", "+" + good.substr(1),
        packet("push-cert") + good, good + packet(command("refs/heads/b") + '\0' + "x")}) {
    CHECK(actions_in(BodyKind::git_push, {start + "0000"}) == unreadable);
  }
  for (const char* ref :
       {"HEAD", "main", "refs/heads/a/../main", "refs/heads//a", "refs/heads/a b", "refs/heads/a\r",
        "refs/heads/a/", "refs/heads/./a", "refs/heads/a\\b", "refs/heads/a.lock", "refs/heads/*"}) {
    INFO(ref);
    CHECK(actions_in(BodyKind::git_push, {packet(command(ref)) + "0000"}) == unreadable);
  }
}

TEST_CASE("MCP calls are found in any batch, and a repeated or look-alike key spoils it") {
  for (unsigned seed = 0; seed < 400; ++seed) {
    BodyWriter writer(seed);
    Texts expected;
    std::string batch;
    const std::size_t count = 1 + writer.below(4);
    const bool is_spoilt = seed % 2 == 0;
    for (std::size_t i = 0; i < count; ++i) {
      const std::string method = writer.pick(
          {"tools/call", "tools/call", "tools/list", "initialize", "notifications/x", "resources/read"});
      const std::string tool = writer.pick({"search", "a:b", "x\"y"});
      HeaderList params{{"name", writer.json_text(tool)},
                        {"arguments", R"({"name": "other", "method": ":"})"}};
      HeaderList message{{"jsonrpc", "\"2.0\""}, {"id", "1"}, {"method", writer.json_text(method)}};
      if (is_spoilt && i == 0 && method == "tools/call") {
        params.emplace_back(
            writer.pick({"name", "Name", "NAME", "na_me", "name ", std::string("name\0x", 6)}), "\"drop\"");
      } else if (is_spoilt && i == 0) {
        message.emplace_back(writer.pick({"method", "Method", "params", "param\xc5\xbf", "result"}),
                             "\"tools/call\"");
      }
      message.emplace_back("params", writer.json_object(params));
      batch += (i == 0 ? "" : ",") + writer.json_object(message);
      if (method == "tools/call") expected.insert("mcp " + tool);
      if (method == "resources/read") expected.insert("mcp method resources/read");
    }
    INFO(batch);
    REQUIRE(actions_in(BodyKind::mcp, {count == 1 ? batch : "[" + batch + "]"}) ==
            (is_spoilt ? unreadable : expected));
  }
}

TEST_CASE("what an MCP request says outside its body must agree") {
  const std::string call = R"({"id": 1, "method": "tools/call", "params": {"name": "a"}})";
  const auto with = [&](const std::string& method, const std::string& name) {
    return actions_in(BodyKind::mcp,
                      {call,
                       "/",
                       "POST",
                       {{"Content-Type", "application/json"}, {"Mcp-Method", method}, {"Mcp-Name", name}}});
  };
  CHECK(with("tools/call", "a") == Texts{"mcp a"});
  CHECK(with("tools/call", "b") == unreadable);
  CHECK(with("resources/read", "a") == unreadable);
  CHECK(actions_in(BodyKind::mcp, {"", "/?method=tools/call", "GET"}) == unreadable);
  CHECK(actions_in(BodyKind::mcp, {"", "/?sessionId=1", "GET"}).empty());
  CHECK(actions_in(BodyKind::mcp, {R"({"id": 1, "result": {}})"}).empty());
  for (const char* body :
       {"", R"({"id": 1})", R"({"method": "Tools/Call"})", R"({"method": "tools/call", "params": ["a"]})",
        R"({"method": "tools/call", "params": {"name": "a "}})"}) {
    CHECK(actions_in(BodyKind::mcp, {body}) == unreadable);
  }
}

TEST_CASE("an LFS batch is a download or an upload") {
  for (unsigned seed = 0; seed < 100; ++seed) {
    BodyWriter writer(seed);
    const std::string operation = writer.pick({"download", "upload", "Upload"});
    const std::string other = writer.pick({"transfers", "ref", "operation", "OPERATION"});
    const std::string body =
        writer.json_object({{"operation", writer.json_text(operation)}, {other, "\"upload\""}});
    const bool is_clear = operation != "Upload" && !iequals(other, "operation");
    INFO(body);
    REQUIRE(actions_in(BodyKind::git_lfs, {body}) ==
            (is_clear ? Texts{operation == "upload" ? "git push" : "git fetch"} : unreadable));
  }
}
