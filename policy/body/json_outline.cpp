#include "policy/body/json_outline.hpp"

#include <algorithm>
#include <boost/json/basic_parser_impl.hpp>
#include <boost/json/monotonic_resource.hpp>
#include <boost/json/value_stack.hpp>
#include <span>
#include <string>
#include <vector>

#include "policy/condition/json_data.hpp"

namespace keyweir {
namespace {

// Takes Boost's events.
class OutlineBuilder {
  using Code = boost::system::error_code;
  using Text = boost::json::string_view;

 public:
  static constexpr std::size_t max_object_size = boost::json::object::max_size();
  static constexpr std::size_t max_array_size = boost::json::array::max_size();
  static constexpr std::size_t max_key_size = boost::json::string::max_size();
  static constexpr std::size_t max_string_size = boost::json::string::max_size();

  OutlineBuilder() { values.reset(boost::json::make_shared_resource<boost::json::monotonic_resource>()); }

  bool on_object_begin(Code&) { return open(true); }
  bool on_array_begin(Code&) { return open(false); }
  bool on_object_end(std::size_t members, Code&) {
    check_keys(members);
    const std::size_t kept = close();
    return keep([&] { values.push_object(kept); });
  }
  bool on_array_end(std::size_t, Code&) {
    const std::size_t kept = close();
    return keep([&] { values.push_array(kept); });
  }

  bool on_key_part(Text part, std::size_t, Code&) {
    key_bytes_.append(part.data(), part.size());
    return true;
  }
  bool on_key(Text part, std::size_t size, Code& code) {
    on_key_part(part, size, code);
    keys_.push_back({key_bytes_.size() - size, size});
    if (keeps_next()) values.push_key(text_of(keys_.back()));
    return true;
  }

  bool on_string_part(Text part, std::size_t, Code&) {
    if (keeps_next()) values.push_chars(part);
    return true;
  }
  bool on_string(Text part, std::size_t, Code&) {
    return keep([&] { values.push_string(part); });
  }
  bool on_int64(std::int64_t number, Text, Code&) {
    return keep([&] { values.push_int64(number); });
  }
  bool on_uint64(std::uint64_t number, Text, Code&) {
    return keep([&] { values.push_uint64(number); });
  }
  bool on_double(double number, Text, Code&) {
    return keep([&] { values.push_double(number); });
  }
  bool on_bool(bool value, Code&) {
    return keep([&] { values.push_bool(value); });
  }
  bool on_null(Code&) {
    return keep([&] { values.push_null(); });
  }

  static bool on_number_part(Text, Code&) { return true; }
  static bool on_document_begin(Code&) { return true; }
  static bool on_document_end(Code&) { return true; }
  static bool on_comment_part(Text, Code&) { return true; }
  static bool on_comment(Text, Code&) { return true; }

  boost::json::value_stack values;
  bool repeats_key = false;

 private:
  struct Open {
    std::size_t room;     // for so many values
    std::size_t objects;  // around its values
    std::size_t kept = 0;
  };
  struct Key {
    std::size_t start;
    std::size_t size;
  };

  bool keeps_next() const { return open_.empty() || open_.back().kept < open_.back().room; }

  bool keep(const auto& push) {
    if (!keeps_next()) return true;
    push();
    if (!open_.empty()) ++open_.back().kept;
    return true;
  }

  bool open(bool is_object) {
    const std::size_t objects = (open_.empty() ? 0 : open_.back().objects) + (is_object ? 1 : 0);
    const std::size_t batch_room = open_.empty() ? most_batch_messages + 1 : 0;
    const std::size_t object_room = keeps_next() && objects <= 2 ? SIZE_MAX : 0;
    open_.push_back({is_object ? object_room : batch_room, objects});
    return true;
  }

  std::size_t close() {
    const std::size_t kept = open_.back().kept;
    open_.pop_back();
    return kept;
  }

  std::string_view text_of(Key key) const { return std::string_view(key_bytes_).substr(key.start, key.size); }

  void check_keys(std::size_t members) {
    if (members == 0) return;
    const std::span own = std::span(keys_).last(members);
    const std::size_t start = own.front().start;
    std::sort(own.begin(), own.end(), [this](Key a, Key b) { return text_of(a) < text_of(b); });
    const auto are_alike = [this](Key a, Key b) { return text_of(a) == text_of(b); };
    repeats_key = repeats_key || std::adjacent_find(own.begin(), own.end(), are_alike) != own.end();
    keys_.resize(keys_.size() - members);
    key_bytes_.resize(start);
  }

  std::vector<Open> open_;
  std::vector<Key> keys_;  // of the open objects
  std::string key_bytes_;
};

}  // namespace

boost::json::value read_json_outline(std::string_view text) {
  boost::json::basic_parser<OutlineBuilder> parser(strict_json_options());
  boost::system::error_code error;
  if (parser.write_some(false, text.data(), text.size(), error) < text.size() || error)
    throw not_strict_json();
  // Servers differ in which of the values they take.
  if (parser.handler().repeats_key) throw BodyFault("an object has the same key twice");
  return parser.handler().values.release();
}

}  // namespace keyweir
