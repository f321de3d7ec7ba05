#pragma once

#include <boost/json/parse_options.hpp>
#include <memory>
#include <string_view>

#include "policy/condition/datum.hpp"

namespace keyweir {

// What every reader of a judged body takes for JSON, and what it throws for anything else.
boost::json::parse_options strict_json_options();
BodyFault not_strict_json();

// Reads strict JSON in UTF-8, a piece at a time, and keeps only what lies on `paths`. So its memory follows
// the judged values and not the text. Its calls throw BodyFault.
class JsonData {
 public:
  // Null `paths` keeps all. Both arguments must outlive this object.
  JsonData(const KeyPaths* paths, DatumQuota& quota);
  JsonData(const JsonData&) = delete;
  JsonData& operator=(const JsonData&) = delete;
  ~JsonData();

  static Datum read(std::string_view text, const KeyPaths* paths, DatumQuota& quota);

  void write(std::string_view piece);
  Datum finish();

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace keyweir
