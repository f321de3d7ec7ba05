#include "asking.hpp"
#include "support/catch.hpp"

using namespace asking;

namespace {

using Targets = std::vector<std::string>;

// A rule must grant the first targets and none of the second.
void check_allow(const std::string& rule, const Targets& granted, const Targets& others) {
  const Policy policy = policy_of("- {host: api.test, allow: ['" + rule + "']}");
  for (const Targets* targets : {&granted, &others}) {
    for (const std::string& target : *targets) {
      INFO("allow " << rule << " against " << target);
      CHECK(verdict_of(decide(policy, {"GET", target})) ==
            (targets == &granted ? "allow" : "no_matching_rule"));
    }
  }
}

void check_deny(const std::string& rule, const Targets& denied, const Targets& others) {
  const Policy policy = policy_of("- {host: api.test, allow: [ANY /**], deny: ['" + rule + "']}");
  for (const Targets* targets : {&denied, &others}) {
    for (const std::string& target : *targets) {
      INFO("deny " << rule << " against " << target);
      CHECK(verdict_of(decide(policy, {"GET", target})) == (targets == &denied ? "denied_by_rule" : "allow"));
    }
  }
}

std::string repeat(const std::string& text, int times) {
  std::string result;
  for (int i = 0; i < times; ++i) result += text;
  return result;
}

}  // namespace

TEST_CASE("a grant reads a path narrowly") {
  check_allow("GET /a/**", {"/a", "/a/", "/a/b/c", "/a//b", "/a/@x%2fy", "/%61/\xff"},
              {"/", "/ab", "/A", "/a;x", "/a%2Fb"});
  check_allow("GET /a/b", {"/a/b", "/a/%62", "/a/b?x"},
              {"/a/b/", "/a//b", "/a/b;x", "/a%2Fb", "/a/%2562", "/a/B"});
  check_allow("GET /a/*", {"/a/b", "/a/b;v=1", "/a/%252F", "/a/\xff"},
              {"/a", "/a/", "/a/;x", "/a/b/c", "/a/b%2Fc"});
  check_allow("GET /a/*/c", {"/a/b/c"}, {"/a//c", "/a/;x/c"});
  check_allow("GET /*.txt", {"/a.txt", "/.txt"}, {"/key.pem;.txt", "/atxt"});
  check_allow("GET /@acme%2F*", {"/@acme%2fpkg", "/%40acme%2Fpkg"}, {"/@acme/pkg", "/@acme%2fa%2fb"});
  check_allow("GET /a/;v//", {"/a/;v//"}, {"/a", "/a/;v/"});
  check_allow("GET /a.(b)+[c]{2}$%2A", {"/a.(b)+[c]{2}$*"}, {"/axbcc", "/a.(b)+[c]{2}$x"});
  check_allow("GET /caf\xc3\xa9", {"/caf%C3%A9", "/caf\xc3\xa9"}, {"/caf%E9"});
}

TEST_CASE("a deny reads a path broadly") {
  check_deny("ANY /admin/**",
             {"/%61dmin", "//admin", "/Admin/", "/admin;x/y", "/;x/admin", "/%2561dmin", "/admin%2Fx",
              "/%2fadmin", "/admin%252fx", "/admin%3Bx", "/admin/\xff%FF", "//x/admin", "///x%2Fy//admin/z"},
             {"/administrator", "/x/admin", "//x/y/admin", "/%2Fx/admin", "/%252561dmin", "/"});
  check_deny("GET /r/*/secrets",
             {"/r/a%2Fb%2Fsecrets", "/r%2Fa%2Fb/secrets", "/r/\xff/secrets", "/r/a;x%2Fy/secrets"},
             {"/r/a/b/secrets"});
  check_deny("GET /Admin%2FKeys/", {"/admin/keys", "/ADMIN%2fkeys//"}, {"/admin"});
  check_deny("GET /**/*.key", {"/a.key", "/a/b;c.key", "/a/b.KEY;c", "/a%250A.key"}, {"/a.keys"});
  check_deny("GET /a;v=1", {"/a", "/a;v=2"}, {"/b"});
  check_deny("GET /a;x%2Fy/b", {"/a/b", "/a/y/b", "/a;x%2Fy/b"}, {"/a/y"});
}

TEST_CASE("a query must match in every reading to be granted, and in any to be denied") {
  check_allow("GET /?k=a", {"/?k=a", "/?%6b=%61&other=1", "/?k=a&k=a", "/?k=a&k[]=a"},
              {"/", "/?k", "/?k=A", "/?k=a&k=b", "/?x=1;k=a", "/?k=a&x=1;k=b", "/?k[]=a", "/?k=a&k%5B%5D=b",
               "/?k=%2561"});
  check_allow("GET /?k=a%20b", {"/?k=a%20b"}, {"/?k=a+b"});
  check_allow("GET /?k=a+b", {"/?k=a+b"}, {"/?k=a%20b", "/?k=a%2Bb"});
  check_allow("GET /?k=*&acl", {"/?k=&acl", "/?acl=1&k=a/%0A\xff"}, {"/?k=a", "/?acl"});
  check_deny("GET /?k=a%20b", {"/?k=a+b", "/?k=x&k=a%20b", "/?x;k=a+b", "/?k[]=a+b", "/?k=a%2520b"},
             {"/", "/?k=ab", "/?K=a+b", "/?k=a%2Bb"});
  check_deny("GET /?k=x*&j=1", {"/?j=1&k=x%0A%FF"}, {"/?k=x", "/?j=1"});
}

TEST_CASE("methods and their overrides") {
  const Policy policy = policy_of(R"(
- host: api.test
  allow: [get /get, POST /post, POST|DELETE /both, ANY /any/**, TRACE /any/trace]
  deny: [GET /any/hidden, DELETE /any/kept])");
  const auto ask = [&](const Question& question) { return verdict_of(decide(policy, question)); };
  CHECK(ask({"HEAD", "/get"}) == "allow");
  CHECK(ask({"get", "/get"}) == "no_matching_rule");
  CHECK(ask({"head", "/any/hidden"}) == "denied_by_rule");
  CHECK(ask({"ODD", "/any"}) == "allow");
  CHECK(ask({"TRACE", "/any/trace"}) == "allow");
  for (const char* method : {"TRACE", "CONNECT", "trace"}) CHECK(ask({method, "/any"}) == "no_matching_rule");

  for (const char* name : {"X-HTTP-Method-Override", "x-http-method", "X-METHOD-OVERRIDE", "X_HTTP_Method"}) {
    CHECK(ask({"POST", "/post", {{name, "DELETE"}}}) == "no_matching_rule");
    CHECK(ask({"POST", "/post", {{name, "POST"}, {name, "POST, DELETE"}}}) == "no_matching_rule");
    CHECK(ask({"POST", "/both", {{name, "DELETE"}}}) == "allow");
    CHECK(ask({"POST", "/any/kept", {{name, "delete"}}}) == "denied_by_rule");
    CHECK(ask({"POST", "/any", {{name, "TRACE"}}}) == "no_matching_rule");
  }
  for (const char* query :
       {"_method=DELETE", "a=1;_method=delete", "%5fmethod[]=+%44ELETE", "_METHOD=DELETE"}) {
    CHECK(ask({"POST", std::string("/any/kept?") + query}) == "denied_by_rule");
  }
  CHECK(ask({"POST", "/post?payment_method=card&_method="}) == "allow");
}

TEST_CASE("only websocket: true or ANY permits an upgrade") {
  const Policy policy = policy_of(R"(
- host: api.test
  allow: [GET /**, ANY /any/**, {request: GET /socket, websocket: true}, {request: ANY /no, websocket: false}]
  deny: [GET /any/hidden, {request: GET /any/plain, websocket: true}])");
  const auto upgrade = [&](const std::string& path) { return decide(policy, {"GET", path, {}, true}); };
  CHECK(verdict_of(upgrade("/socket")) == "allow");
  CHECK(verdict_of(upgrade("/any")) == "allow");
  CHECK(verdict_of(upgrade("/no")) == "no_matching_rule");
  CHECK(verdict_of(upgrade("/any/hidden")) == "denied_by_rule");
  CHECK(verdict_of(upgrade("/any/plain")) == "denied_by_rule");
  CHECK(verdict_of(decide(policy, {"GET", "/any/plain"})) == "allow");
  CHECK(std::get<Refusal>(upgrade("/x")).hint == "{request: GET /x, websocket: true}");
}

TEST_CASE("a credential and addresses come from the endpoints that grant") {
  const Policy policy = policy_of(R"(- {host: api.test, allow: [GET|DELETE /**]}
- {host: api.test, provider: one, addresses: [10.0.0.0/8], allow: [GET|POST /one/**, GET /both]}
- {host: api.test, provider: two, allow: [GET /both]})");
  const Decision plain = decide(policy, {"GET", "/x"});
  CHECK(std::get<Grant>(plain).provider().empty());
  CHECK_FALSE(may_dial(plain, "10.0.0.1"));

  const Decision own = decide(policy, {"GET", "/one"});
  CHECK(std::get<Grant>(own).provider() == "one");
  CHECK(std::get<Grant>(own).rule() == "p:4");
  CHECK(may_dial(own, "10.0.0.1"));

  const Decision smuggled = decide(policy, {"POST", "/one?_method=DELETE"});
  CHECK(std::get<Grant>(smuggled).provider().empty());
  CHECK_FALSE(may_dial(smuggled, "10.0.0.1"));

  CHECK(verdict_of(decide(policy, {"GET", "/both"})) == "ambiguous_provider");
  CHECK(verdict_of(decide(policy, {"GET", "/both", {}, false, {"one", "two"}})) == "ambiguous_provider");
  CHECK(std::get<Grant>(decide(policy, {"GET", "/both", {}, false, {"two"}})).rule() == "p:5");
  CHECK(policy.providers() == std::vector<std::string>{"one", "two"});
}

TEST_CASE("the address check") {
  const Policy policy = policy_of(R"(
- {host: api.test, allow: [GET /]}
- {host: a.example.test, addresses: [0.0.0.0/0, '::/0'], allow: [GET /]}
- {host: 10.0.0.1, allow: [GET /]}
- {host: 169.254.169.254, allow: [GET /]})");
  const auto at = [&](const std::string& host) { return decide(policy, {"GET", "https://" + host}); };
  CHECK(may_dial(at("api.test"), "8.8.8.8"));
  for (const char* address : {"127.0.0.1", "::ffff:127.0.0.1", "64:ff9b::7f00:1", "10.0.0.1", "fd00::1"}) {
    CHECK_FALSE(may_dial(at("api.test"), address));
    CHECK(may_dial(at("a.example.test"), address));
  }
  for (const char* address :
       {"0.0.0.0", "169.254.169.254", "::ffff:169.254.169.254", "fe80::1", "fd00:ec2::254"}) {
    CHECK_FALSE(may_dial(at("a.example.test"), address));
  }
  CHECK(may_dial(at("10.0.0.1"), "10.0.0.1"));
  CHECK_FALSE(may_dial(at("10.0.0.1"), "10.0.0.2"));
  CHECK_FALSE(may_dial(at("169.254.169.254"), "169.254.169.254"));
}

TEST_CASE("a grant is a scheme, a host and a port, and inspection wins over a tunnel") {
  const Policy policy = policy_of(R"(- {host: '*.example.test:5432', tunnel: true, addresses: [10.0.0.0/8]}
- {host: 'http://web.example.test:5432', allow: [GET /]}
- {host: api.test, allow: [GET /]}
- {host: '**.0.1.test', allow: [GET /]}
- {host: '[2001:db8::7]:8443', allow: [GET /]})");
  for (const char* url :
       {"http://api.test/", "http://api.test:443/", "https://api.test:8443/", "https://x.api.test/",
        "https://0.1.test/", "https://db.example.test:5432/", "https://web.example.test:5432/"}) {
    CHECK(verdict_of(decide(policy, {"GET", url})) == "host_not_allowed");
  }
  for (const char* url : {"https://API.test./", "https://a.b.0.1.test/", "https://[2001:DB8:0::7]:8443/"}) {
    CHECK(verdict_of(decide(policy, {"GET", url})) == "allow");
  }
  const auto place = [](const char* text) { return HostPort::parse(text).value(); };
  const Decision tunnel = policy.decide_tunnel(place("db.example.test:5432"));
  CHECK(std::get<Grant>(tunnel).rule() == "p:3");
  CHECK(may_dial(tunnel, "10.0.0.1"));
  for (const char* text : {"web.example.test:5432", "api.test:443", "db.example.test:5433"}) {
    CHECK(verdict_of(policy.decide_tunnel(place(text))) == "host_not_allowed");
  }
  CHECK(policy.lists(place("db.example.test:5432")));
  CHECK(policy.lists(place("api.test:443")));
  CHECK_FALSE(policy.lists(place("api.test:80")));
}

TEST_CASE("a refusal says why, and holds no query or header value") {
  const Policy policy = policy_of("- {host: api.test, deny: [{request: ANY /x, reason: Ask Ann.}]}");
  const auto denied = std::get<Refusal>(decide(policy, {"GET", "/x?sig=MARK"}));
  CHECK_THAT(denied.message, has_text("Ask Ann.") && !has_text("MARK"));
  CHECK(denied.hint.empty());
  const auto unmatched = std::get<Refusal>(decide(policy, {"PUT", "/a*,\x9b:?_method=MARK"}));
  CHECK_THAT(unmatched.message, has_text("https://api.test/a*,%9B") && !has_text("MARK"));
  CHECK(unmatched.hint == "ANY /a%2A%2C%9B%3A");
  CHECK(std::get<Refusal>(decide(policy, {"GET", "/" + repeat("a", 9000)})).hint.empty());
}

TEST_CASE("a large policy and a long URL are still judged exactly") {
  std::string rules;
  std::string all_names;
  for (int i = 0; i < 2000; ++i) {
    rules += "  - ANY /**/n" + std::to_string(i) + "/**/*.key\n";
    all_names += "/n" + std::to_string(i);
  }
  const Policy policy = policy_of("- host: api.test\n  allow: ['GET /**/*a*a*b?k=*a*a']\n  deny:\n" + rules);
  const auto ask = [&](const std::string& target) { return verdict_of(decide(policy, {"GET", target})); };
  CHECK(ask(repeat("/n7%2F;a", 8000) + "/n1999/x.key") == "denied_by_rule");
  CHECK(ask("/" + repeat("a", 64000) + "b?k=aa") == "allow");
  CHECK(ask("/aab?" + repeat("k=aa;+[]&", 7000)) == "no_matching_rule");
  CHECK(ask("/aab?" + repeat("k=aa&", 12000)) == "allow");
  // Past the limit of work, the answer is a refusal, never a guess.
  CHECK(ask(all_names + repeat("/a", 25000) + "ab?k=aa") == "too_large");
}
