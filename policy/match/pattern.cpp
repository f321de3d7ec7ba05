#include "policy/match/pattern.hpp"

#include <re2/re2.h>

#include <mutex>

#include "base/http/target.hpp"
#include "base/text/text.hpp"

namespace keyweir {
namespace {

constexpr std::string_view any_depth = "**";

// An origin that merges slashes or drops `;parameters` must still see a path that the rule covers. So a lone
// `*` needs a name, and `*.txt` does not grant `key.pem;.txt`.
void append_narrow_pieces(std::string_view segment, std::vector<PathPiece>& out) {
  using Kind = PathPiece::Kind;
  if (segment == any_depth) return out.push_back({Kind::any_depth});
  out.push_back({Kind::literal, "/"});
  if (segment == "*") out.push_back({Kind::name_start});
  bool in_parameter = false;
  const auto literals = split(segment, "*");
  for (std::size_t i = 0; i < literals.size(); ++i) {
    const bool ends_segment = i + 1 == literals.size() && literals[i].empty();
    if (i > 0) out.push_back({in_parameter || ends_segment ? Kind::within_segment : Kind::within_name});
    const std::string literal = decode_path(literals[i]);
    in_parameter = in_parameter || contains(literal, ";");
    if (!literal.empty()) out.push_back({Kind::literal, literal});
  }
}

std::string expression_of(const PathPiece& piece) {
  switch (piece.kind) {
    case PathPiece::Kind::literal:
      break;
    case PathPiece::Kind::any_depth:
      return "(?:/.*)?";
    case PathPiece::Kind::name_start:
      return R"([^/\x01;])";
    case PathPiece::Kind::within_name:
      return R"([^/\x01;]*)";
    case PathPiece::Kind::within_segment:
      return R"([^/\x01]*)";
  }
  return RE2::QuoteMeta(piece.text);
}

void append_broad_segments(std::string_view segment, std::vector<Segment>& out) {
  if (segment == any_depth) return out.push_back({true});
  const std::string_view name = segment.substr(0, segment.find(';'));
  Glob glob;
  const auto finish = [&] {
    if (glob.size() > 1 || !glob.front().empty()) out.push_back({false, glob});
    glob.clear();
  };
  for (const std::string_view literal : split(name, "*")) {
    glob.emplace_back();
    for (const char c : decode_path(literal)) {
      if (c == escaped_slash) {
        finish();
        glob.emplace_back();
      } else {
        glob.back() += to_lower(c);
      }
    }
  }
  finish();
  // What follows a `%2F` in a parameter is more segments to one origin, and nothing to another.
  if (contains(decode_path(segment.substr(name.size())), {&escaped_slash, 1})) out.push_back({true});
}

}  // namespace

std::string decode_path(std::string_view path) {
  std::string decoded;
  for (const std::string_view segment : split(path, "/")) {
    for (const char c : percent_decode(segment)) decoded += c == '/' ? escaped_slash : c;
    decoded += '/';
  }
  decoded.pop_back();
  return decoded;
}

Glob split_glob(std::string_view text) {
  const auto pieces = split(text, "*");
  return {pieces.begin(), pieces.end()};
}

struct Regex::State {
  std::string expression;
  std::once_flag once;
  std::unique_ptr<const RE2> compiled;
};

Regex::Regex(std::string expression) : state_(std::make_shared<State>()) {
  state_->expression = std::move(expression);
}

Regex Regex::of(const Glob& glob) {
  std::string expression = RE2::QuoteMeta(glob.front());
  for (std::size_t i = 1; i < glob.size(); ++i) expression += ".*" + RE2::QuoteMeta(glob[i]);
  return Regex(std::move(expression));
}

bool Regex::matches(std::string_view text) const {
  std::call_once(state_->once, [this] {
    RE2::Options options(RE2::Latin1);
    options.set_dot_nl(true);
    options.set_log_errors(false);
    options.set_max_mem(static_cast<std::int64_t>((64 + state_->expression.size()) << 10));
    state_->compiled = std::make_unique<const RE2>(state_->expression, options);
  });
  if (!state_->compiled->ok()) throw std::runtime_error("a rule could not be compiled");
  return state_->compiled->Match({text.data(), text.size()}, 0, text.size(), RE2::ANCHOR_BOTH, nullptr, 0);
}

Result<PathPattern> PathPattern::parse(std::string_view text) {
  if (contains(text, " ")) return Error{"a space in a path is written %20"};
  if (const auto target = Target::parse(text); !target) {
    return Error{"no request can match this rule. " + target.error().message};
  }
  std::vector<PathPiece> pieces;
  std::vector<Segment> broad;
  for (const std::string_view segment : split(text.substr(1), "/")) {
    if (segment != any_depth && contains(segment, any_depth)) {
      return Error{"`**` must be a whole segment, as in /a/**/b; within a segment, write one `*`"};
    }
    append_narrow_pieces(segment, pieces);
    append_broad_segments(segment, broad);
  }
  std::string narrow;
  for (const PathPiece& piece : pieces) narrow += expression_of(piece);
  return PathPattern{std::move(pieces), Regex(std::move(narrow)), std::move(broad)};
}

// Most rules are a fixed path, or all that is below one, and need no automaton.
bool PathPattern::matches_narrowly(std::string_view path) const {
  std::string_view rest = path;
  for (const PathPiece& piece : pieces) {
    if (piece.kind == PathPiece::Kind::any_depth && &piece == &pieces.back())
      return rest.empty() || rest.starts_with('/');
    if (piece.kind != PathPiece::Kind::literal) return narrow.matches(path);
    if (!rest.starts_with(piece.text)) return false;
    rest.remove_prefix(piece.text.size());
  }
  return rest.empty();
}

}  // namespace keyweir
