#include "policy/decide/implied.hpp"

#include <fmt/core.h>

#include "base/http/field_names.hpp"

namespace keyweir {
namespace {

constexpr std::size_t most_implied = 8;

bool shares_object(std::string_view name, std::string_view value) {
  if (istarts_with(name, "x-amz-grant-")) return true;
  return name == "x-amz-acl" && value != "private" && !value.starts_with("bucket-owner-");
}

class ImpliedList {
 public:
  explicit ImpliedList(const Request& request) : request_(request) {}

  bool read_path() {
    const std::string_view path = request_.target.path();
    if (!contains(path, "/.")) return false;
    const std::string dropped = without_dot_segments(path);
    if (dropped == path) return false;
    add(request_.method, {request_.origin, dropped + request_.target.text().substr(path.size())},
        "Some origins drop a `.` from the path.", true);
    return true;
  }

  // A header, or the same in a presigned URL.
  void read_s3(std::string_view written_name, std::string_view value) {
    if (!reads_as_field(written_name.substr(0, 5), "x-amz") &&
        !reads_as_field(written_name.substr(0, 6), "x-goog"))
      return;
    std::string name(written_name);
    std::transform(name.begin(), name.end(), name.begin(), fold_field_name);
    if (name == "x-amz-copy-source" || name == "x-goog-copy-source") {
      read_copy_source(value);
    } else if (name == "x-amz-rename-source") {
      const std::string source =
          percent_encode(percent_decode(value.substr(value.starts_with('/') ? 1 : 0)), "/");
      for (const std::string_view method : {"GET", "DELETE"})
        add(method, {request_.origin, "/" + source}, "A rename reads and deletes its source.", false);
    } else if (request_.is_s3 && shares_object(name, value)) {
      add("PUT", {request_.origin, fmt::format("{}?acl", request_.target.path())},
          "A header sets who may use the object.", false);
    }
  }

  Result<std::vector<ImpliedRequest>, Refusal> finish() && {
    if (refusal_) return *std::move(refusal_);
    return std::move(list_);
  }

 private:
  void read_copy_source(std::string_view value) {
    // Its own query is judged too, and so may name nothing but a version.
    const std::string_view query = value.substr(std::min(value.find('?'), value.size()));
    const bool is_plain = query.empty() || (query.starts_with("?versionId=") &&
                                            query.find_first_of("&;") == std::string_view::npos);
    const auto url = s3_copy_source(request_.origin, value);
    const bool is_ambiguous = hides_s3_style(request_.origin.host);
    const auto other = url && is_ambiguous ? at_s3_bucket_host(*url) : std::nullopt;
    if (!url || !is_plain || (is_ambiguous && !other)) {
      refusal_ = Refusal{RefusalCode::ambiguous_path, "The source of a copy must be written BUCKET/KEY."};
    } else if (!is_ambiguous) {
      add("GET", *url, "A copy reads its source.", false);
    } else {
      add("GET", *url,
          "A copy reads its source. If this host is one bucket's own, say so with a rule `GET /?location`.",
          false, S3Style::path);
      add("GET", *other,
          "A copy reads its source. If this host's paths start with a bucket, say so with a rule "
          "`GET /BUCKET?location`.",
          false, S3Style::virtual_hosted);
    }
  }

  void add(std::string_view method, Url url, std::string_view why, bool is_same_request,
           S3Style style = S3Style::unknown) {
    auto target = Target::parse(url.target);
    if (!target) {
      refusal_ = target.error();
    } else if (list_.size() == most_implied) {
      refusal_ = Refusal{RefusalCode::bad_request, "The request names too many other objects."};
    } else {
      list_.push_back({method, std::move(url.origin), *std::move(target), why, is_same_request, style});
    }
  }

  const Request& request_;
  std::vector<ImpliedRequest> list_;
  std::optional<Refusal> refusal_;
};

}  // namespace

Result<std::vector<ImpliedRequest>, Refusal> implied_requests(const Request& request) {
  ImpliedList list(request);
  // The other reading brings its own.
  if (list.read_path() || request.aws_operation != nullptr) return std::move(list).finish();
  for (const Field field : request.fields) list.read_s3(field.name, field.value);
  if (request.is_s3) {
    for (const QueryParameter& parameter : split_query(request.target.query(), "&;"))
      list.read_s3(percent_decode(parameter.key), percent_decode(parameter.value));
  }
  return std::move(list).finish();
}

}  // namespace keyweir
