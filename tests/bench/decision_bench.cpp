// Prints what deciding a request costs among 10 rules and among 10,000, for policies of several shapes.

#include <fmt/core.h>

#include <array>
#include <cstdio>
#include <ctime>

#include "policy/policy.hpp"

namespace {

using namespace keyweir;

// `{0}` stands for a rule's number.
struct Shape {
  std::string_view name;
  std::string_view head;
  std::string_view rule;
  std::string_view url;
};

constexpr std::string_view one_host = "- host: api.example.test\n  allow:\n";
constexpr std::string_view one_host_denying = "- host: api.example.test\n  allow: [GET /**]\n  deny:\n";
constexpr std::array<Shape, 6> shapes{{
    {"paths on one host", one_host, "  - GET /repos/acme/r{0}/**\n",
     "api.example.test/repos/acme/r{0}/issues/7"},
    {"paths after a wildcard", one_host, "  - GET /*/r{0}-*.tgz\n", "api.example.test/files/r{0}-1.2.tgz"},
    {"denies at any depth", one_host_denying, "  - ANY /**/s{0}/**\n",
     "api.example.test/repos/acme/r{0}/issues/7"},
    {"queries on one path", one_host, "  - GET /search?repo=r{0}\n",
     "api.example.test/search?repo=r{0}&page=2"},
    {"exact hosts", "", "- {{host: h{0}.example.test, allow: [GET /v1/**]}}\n", "h{0}.example.test/v1/items"},
    {"wildcard hosts", "", "- {{host: '*.h{0}.test', allow: [GET /v1/**]}}\n", "api.h{0}.test/v1/items"},
}};

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

// A policy, and 100 requests that are spread over its rules.
class Trial {
 public:
  Trial(const Shape& shape, int rules) : policy_(load(shape, rules)) {
    for (int i = 0; i < 100; ++i) {
      const Url url =
          or_throw(Url::parse("https://" + fmt::format(fmt::runtime(shape.url), i * rules / 100)));
      requests_.emplace_back(url.origin, *Target::parse(url.target));
    }
    for (const char* name : {"Host", "User-Agent", "Accept", "Authorization"}) fields_.add(name, "value");
  }

  void run_slice() {
    const double start = cpu_seconds();
    for (int pass = 0; pass < 20; ++pass) {
      for (const auto& [origin, target] : requests_) {
        const Decision decision = policy_.decide({"GET", origin, target, fields_});
        if (const auto* refusal = std::get_if<Refusal>(&decision)) throw std::runtime_error(refusal->message);
        ++decisions_;
      }
    }
    seconds_ += cpu_seconds() - start;
  }

  double nanoseconds_per_decision() const { return seconds_ * 1e9 / decisions_; }

 private:
  static Policy load(const Shape& shape, int rules) {
    std::string text = fmt::format("version: 1\nendpoints:\n{}", shape.head);
    for (int i = 0; i < rules; ++i) text += fmt::format(fmt::runtime(shape.rule), i);
    return Policy::load(YamlNode::parse(text, "keyweir.yaml"), {});
  }

  Policy policy_;
  std::vector<std::pair<Origin, Target>> requests_;
  Fields fields_;
  double seconds_ = 0;
  int decisions_ = 0;
};

// The two sizes take turns, so that a change in the machine's speed falls on both.
void measure(const Shape& shape) {
  Trial few(shape, 10);
  const double start = cpu_seconds();
  Trial many(shape, 10'000);
  const double load = cpu_seconds() - start;
  for (int slice = 0; slice < 30; ++slice) {
    few.run_slice();
    many.run_slice();
  }
  const double among_few = few.nanoseconds_per_decision();
  const double among_many = many.nanoseconds_per_decision();
  fmt::print("{:24} {:12.0f} {:16.0f} {:6.2f} {:15.0f}\n", shape.name, among_few, among_many,
             among_many / among_few, load * 1e3);
}

}  // namespace

int main() try {
  fmt::print("{:24} {:>12} {:>16} {:>6} {:>15}\n", "policy", "ns among 10", "ns among 10,000", "ratio",
             "ms to load them");
  for (const Shape& shape : shapes) measure(shape);
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
