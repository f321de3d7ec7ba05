#pragma once

#include <fmt/core.h>

#include <set>

#include "policy/body/reader.hpp"

// A short way to put a request through a BodyReader.
namespace body_reading {

using namespace keyweir;
using Texts = std::multiset<std::string>;
using HeaderList = std::vector<std::pair<std::string, std::string>>;

inline const Texts unreadable{"unreadable"};

struct Sent {
  std::string body;
  std::string target = "/";
  std::string method = "POST";
  HeaderList headers{{"Content-Type", "application/json"}};
  std::size_t piece = SIZE_MAX;
  std::size_t limit = 1 << 22;
};

inline Texts actions_in(BodyKind kind, const Sent& sent) {
  const Origin origin = or_throw(Url::parse("https://api.test/")).origin;
  const Target target = *Target::parse(sent.target);
  Fields fields;
  for (const auto& [name, value] : sent.headers) fields.add(name, value);
  const Request request{sent.method, origin, target, fields};
  BodyReader reader(kind, sent.limit);
  std::optional<Content> content;
  for (std::size_t size = 0; !content; size += std::min(sent.piece, sent.body.size() - size)) {
    const bool is_whole = size == sent.body.size();
    content = reader.read(request, {std::string_view(sent.body).substr(0, size), is_whole, 0});
    if (is_whole && !content) throw std::logic_error("a whole body got no answer");
  }
  if (!content->is_readable()) return unreadable;
  Texts texts;
  for (const Action& action : content->actions) texts.insert(action.to_string());
  return texts;
}

inline Texts document_actions(const std::string& document) {
  return actions_in(BodyKind::graphql, {document, "/", "POST", {{"Content-Type", "application/graphql"}}});
}

inline std::string packet(const std::string& line) { return fmt::format("{:04x}{}", line.size() + 4, line); }

}  // namespace body_reading
