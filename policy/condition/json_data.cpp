#include "policy/condition/json_data.hpp"

#include <boost/json/basic_parser_impl.hpp>

namespace keyweir {
namespace {

constexpr std::size_t most_judged_key_bytes = std::size_t{64} << 10;

// Takes Boost's events. A value is kept while some path leads to it or through it.
class DatumBuilder {
  using Code = boost::system::error_code;
  using Text = boost::json::string_view;
  using Paths = std::vector<const KeyPath*>;

 public:
  static constexpr std::size_t max_object_size = SIZE_MAX;
  static constexpr std::size_t max_array_size = SIZE_MAX;
  static constexpr std::size_t max_key_size = SIZE_MAX;
  static constexpr std::size_t max_string_size = SIZE_MAX;

  DatumBuilder(const KeyPaths* paths, DatumQuota* quota) : keeps_all_(paths == nullptr), quota_(*quota) {
    if (paths == nullptr) return;
    for (const KeyPath& path : *paths) next_paths_.push_back(&path);
  }

  bool on_object_begin(Code&) { return open(Datum::Type::object); }
  bool on_array_begin(Code&) { return open(Datum::Type::array); }
  bool on_object_end(std::size_t, Code&) { return close(); }
  bool on_array_end(std::size_t, Code&) { return close(); }

  bool on_key_part(Text part, std::size_t size, Code&) {
    if (skipped_depth_ > 0) return true;
    if (size > most_judged_key_bytes) throw BodyFault("a key beside a judged one is over 65536 bytes");
    if (size == part.size()) key_.clear();
    key_.append(part.data(), part.size());
    return true;
  }
  bool on_key(Text part, std::size_t size, Code& code) {
    on_key_part(part, size, code);
    if (skipped_depth_ == 0) choose_member();
    return true;
  }

  bool on_string_part(Text part, std::size_t, Code&) { return append(part); }
  bool on_number_part(Text part, Code&) { return append(part); }
  bool on_string(Text part, std::size_t, Code&) { return scalar(Datum::Type::text, part); }
  bool on_int64(std::int64_t, Text part, Code&) { return scalar(Datum::Type::number, part); }
  bool on_uint64(std::uint64_t, Text part, Code&) { return scalar(Datum::Type::number, part); }
  bool on_double(double, Text part, Code&) { return scalar(Datum::Type::number, part); }
  bool on_bool(bool value, Code&) { return scalar(Datum::Type::boolean, value ? "true" : "false"); }
  bool on_null(Code&) { return scalar(Datum::Type::null, "null"); }

  static bool on_document_begin(Code&) { return true; }
  static bool on_document_end(Code&) { return true; }
  static bool on_comment_part(Text, Code&) { return true; }
  static bool on_comment(Text, Code&) { return true; }

  Datum root;

 private:
  struct Open {
    Datum datum;
    Paths paths;  // those that go on below it
  };

  bool is_kept() const { return skipped_depth_ == 0 && keeps_next_; }

  void choose_member() {
    const std::size_t depth = open_.size() - 1;
    next_paths_.clear();
    keeps_next_ = keeps_all_;
    for (const KeyPath* path : open_.back().paths) {
      const std::string& step = path->steps[depth];
      if (key_ == step) next_paths_.push_back(path);
      keeps_next_ = keeps_next_ || may_read_as(key_, step, path->steps.size() > depth + 1);
    }
  }

  // After an array's start, and after each of its elements.
  void expect_element() {
    if (open_.empty() || open_.back().datum.type != Datum::Type::array) return;
    next_paths_ = open_.back().paths;
    keeps_next_ = keeps_all_ || !next_paths_.empty();
    key_.clear();
  }

  Datum start(Datum::Type type) {
    quota_.take_value();
    quota_.take_bytes(key_.size());
    return {type, std::exchange(text_, {}), std::exchange(key_, {})};
  }

  bool add(Datum datum) {
    (open_.empty() ? root : open_.back().datum.children.emplace_back()) = std::move(datum);
    expect_element();
    return true;
  }

  bool open(Datum::Type type) {
    if (!is_kept()) {
      ++skipped_depth_;
      return true;
    }
    const std::size_t depth = open_.size();
    std::erase_if(next_paths_, [&](const KeyPath* path) {
      return path->steps.size() == depth || path->steps[depth].empty() != (type == Datum::Type::array);
    });
    open_.push_back({start(type), next_paths_});
    expect_element();
    return true;
  }

  bool close() {
    if (skipped_depth_ > 0) {
      --skipped_depth_;
      return true;
    }
    Datum datum = std::move(open_.back().datum);
    open_.pop_back();
    return add(std::move(datum));
  }

  bool append(Text part) {
    if (!is_kept()) return true;
    quota_.take_bytes(part.size());
    text_.append(part.data(), part.size());
    return true;
  }

  bool scalar(Datum::Type type, Text last_part) {
    return !is_kept() || (append(last_part) && add(start(type)));
  }

  bool keeps_all_;
  DatumQuota& quota_;
  std::vector<Open> open_;
  std::size_t skipped_depth_ = 0;
  bool keeps_next_ = true;
  Paths next_paths_;
  std::string key_;
  std::string text_;
};

}  // namespace

boost::json::parse_options strict_json_options() {
  boost::json::parse_options options;
  options.max_depth = 64;
  return options;
}

BodyFault not_strict_json() { return BodyFault("it is not JSON in UTF-8, nested at most 64 deep"); }

struct JsonData::Parser {
  void write(bool has_more, std::string_view piece) {
    boost::system::error_code error;
    // Once the value has ended, the library looks at nothing more.
    const std::size_t taken =
        events.done() ? 0 : events.write_some(has_more, piece.data(), piece.size(), error);
    if (error || piece.find_first_not_of(" \t\r\n", taken) != std::string_view::npos) throw not_strict_json();
  }

  Parser(const KeyPaths* paths, DatumQuota& quota) : events(strict_json_options(), paths, &quota) {}
  boost::json::basic_parser<DatumBuilder> events;
};

JsonData::JsonData(const KeyPaths* paths, DatumQuota& quota)
    : parser_(std::make_unique<Parser>(paths, quota)) {}
JsonData::~JsonData() = default;

Datum JsonData::read(std::string_view text, const KeyPaths* paths, DatumQuota& quota) {
  JsonData data(paths, quota);
  data.write(text);
  return data.finish();
}

void JsonData::write(std::string_view piece) {
  if (!piece.empty()) parser_->write(true, piece);
}

Datum JsonData::finish() {
  parser_->write(false, "");
  return std::move(parser_->events.handler().root);
}

}  // namespace keyweir
