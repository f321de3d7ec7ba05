#include "providers/models/call_judge.hpp"

#include <fmt/core.h>

#include <cstdlib>

#include "base/text/text.hpp"

namespace keyweir::models {
namespace {

constexpr std::uint64_t bytes_for_an_image = 6000;
constexpr double largest_limit = 1e7;

bool has_only(std::string_view text, std::string_view punctuation) {
  return std::all_of(text.begin(), text.end(), [&](char c) {
    return is_letter(c) || is_digit(c) || contains(punctuation, {&c, 1});
  });
}

// One that was uploaded to Gemini's own store.
bool is_uploaded_file(std::string_view uri) {
  if (uri.size() >= JsonScanner::most_text_bytes) return false;
  for (const std::string_view store : {"files/", "https://generativelanguage.googleapis.com/files/",
                                       "https://generativelanguage.googleapis.com/v1/files/",
                                       "https://generativelanguage.googleapis.com/v1beta/files/"}) {
    if (uri.starts_with(store)) return has_only(uri.substr(store.size()), "-");
  }
  return false;
}

std::string_view what_it_does(HostedTool tool) {
  constexpr auto words =
      std::to_array<std::string_view>({"fetch pages", "search the live web, which opens pages",
                                       "call an MCP server", "fetch a URL as input", "run code"});
  return words.at(static_cast<std::size_t>(tool));
}

}  // namespace

Refusal unreadable_call(std::string_view reason) {
  return {RefusalCode::unreadable_body, fmt::format("This model call cannot be judged: {}.", reason)};
}

Refusal hosted_tool_refusal(HostedTool tool, HostedTools allowed) {
  allowed.add(tool);
  return {
      RefusalCode::hosted_tool,
      fmt::format(
          "This call would have the model's vendor {}, which can reach hosts that the policy does not list. "
          "Its rule has no `{}` under `hosted`.",
          what_it_does(tool), name_of(tool)),
      {},
      "hosted: " + allowed.to_string()};
}

Refusal stored_input_refusal() {
  return {RefusalCode::hosted_tool,
          "This call runs input that is stored at the model's vendor, such as a batch file, a prompt or an "
          "agent. Nothing has checked that for hosted tools, so no rule can allow it."};
}

void CallJudge::write(std::string_view text) {
  if (refusal_) return;
  scanner_.write(text);
  const std::uint64_t read = scanner_.is_in_wanted_string() ? scanner_.string_start() : scanner_.offset();
  for (const Level& level : levels_) {
    if (level.suspect && is_overdue(*level.suspect, read)) need(level.suspect->tool);
  }
  if (scanner_.has_failed() && !refusal_)
    refusal_ =
        unreadable_call(fmt::format("it is not one JSON object, at most {} deep", JsonScanner::most_depth));
}

void CallJudge::finish() {
  if (!scanner_.is_complete() && !refusal_) refusal_ = unreadable_call("its JSON is incomplete");
}

std::uint64_t CallJudge::cleared() const {
  if (closed_at_)
    return scanner_.offset() - *closed_at_ > most_withheld_padding ? scanner_.offset() : *closed_at_;
  for (const Level& level : levels_) {
    if (level.suspect) return level.suspect->offset;
  }
  return scanner_.is_in_wanted_string() ? scanner_.string_start() : scanner_.offset();
}

// The vendor reads no instruction there, and a caller's own data may look like one.
bool CallJudge::is_free_form(bool is_object) const {
  const Level& level = levels_.back();
  switch (level.key) {
    case Word::free_form:
    case Word::mcp_servers:
      return is_object || level.key == Word::free_form;
    case Word::parameters:
      return level.is_in_tool;
    case Word::input:
      return level.parent == Word::content || level.parent == Word::tool_use;
    case Word::response:
      return level.parent == Word::function_response;
    case Word::result:  // a list holds content
      return level.is_object && is_object;
    default:
      return false;
  }
}

bool CallJudge::on_open(bool is_object) {
  if (levels_.empty()) {
    // Google reads an array as a message with numbered fields.
    if (!is_object) refusal_ = unreadable_call("it is not a JSON object");
    levels_.push_back({Word::other, Word::other, is_object, true});
    return true;
  }
  if (is_object) judge_presence();
  if (is_free_form(is_object)) return false;
  const Level& outer = levels_.back();
  levels_.push_back({is_object ? outer.key : outer.parent, is_object ? Word::other : outer.key, is_object,
                     !is_object && outer.is_root, outer.is_in_tool || outer.key == Word::tools});
  return true;
}

void CallJudge::on_close() {
  end_image();
  Level& level = levels_.back();
  settle_suspect(level, true);
  // Gemini and Bedrock name a tool's kind by its key.
  if (level.parent == Word::tools && level.has_unknown_key && !level.is_named) refuse_unknown_tool();
  levels_.pop_back();
  if (!levels_.empty()) return;
  closed_at_ = scanner_.offset();
  facts_.text_bytes = scanner_.offset() - image_bytes_;
}

void CallJudge::on_key(std::string_view key) {
  end_image();
  Level& level = levels_.back();
  level.key = word_of(key);
  level.is_exact_key = level.key == Word::enabled
                           ? key == (level.parent == Word::plugins ? "enabled" : "external_web_access")
                           : level.key == Word::type && key == "type";
  if (level.key == Word::messages) ++facts_.prompts;
  if (level.key == Word::max_tokens) limit_key_ = (level.is_root ? "" : ".") + std::string(key);
  if (level.parent != Word::tools) return;
  if (key == "name" && api_ != ModelApi::gemini) level.is_named = true;
  if (level.key != Word::harmless_tool && level.key != Word::url_context && level.key != Word::mcp_servers &&
      level.key != Word::code_execution && level.key != Word::system_tool) {
    level.has_unknown_key = true;
  }
}

// For a value that is an object or a string, and so neither null nor an empty list.
void CallJudge::judge_presence() {
  Level& level = levels_.back();
  switch (level.key) {
    case Word::mcp_servers:
      return need(HostedTool::mcp);
    case Word::url_context:
      return need(HostedTool::web_fetch);
    case Word::search_options:
      return need(HostedTool::web_search);
    case Word::code_execution:
    case Word::container:
      return level.is_in_tool ? need(HostedTool::code_execution) : void();
    case Word::environment:
      return level.is_root ? need(HostedTool::code_execution) : void();
    case Word::unknown_tool:
      return level.is_root ? refuse_unknown_tool() : void();
    case Word::stored_input:
      return level.is_root ? refuse(stored_input_refusal()) : void();
    case Word::id:
      return level.parent == Word::prompt ? refuse(stored_input_refusal()) : void();
    case Word::file_name:
      return level.parent == Word::input_config ? refuse(stored_input_refusal()) : void();
    case Word::stored_context:
      facts_.has_stored_context = true;
      return;
    case Word::enabled:
      level.is_switched_on = true;
      return;
    default:
      return;
  }
}

bool CallJudge::wants_string() {
  judge_presence();
  const Level& level = levels_.back();
  switch (level.key) {
    case Word::type:
    case Word::tools:
    case Word::model:
    case Word::url:
    case Word::other_url:
    case Word::server_url:
    case Word::file_uri:
    case Word::file_data:
    case Word::max_tokens:
    case Word::choices:
      return true;
    case Word::id:
    case Word::plugins:
      return level.parent == Word::plugins || level.key == Word::plugins;
    case Word::name:
      return level.parent == Word::system_tool;
    default:
      return false;
  }
}

void CallJudge::on_string(std::string_view text) {
  switch (levels_.back().key) {
    case Word::type:
      return judge_type(text);
    case Word::tools:
    case Word::name:
      return judge_kind(kind_of_tool(text, api_));
    case Word::id:
    case Word::plugins:
      return judge_kind(kind_of_plugin(text));
    case Word::model:
      return judge_model(text);
    case Word::max_tokens:
    case Word::choices:
      return count_limit(text);
    default:
      return judge_url(text);
  }
}

void CallJudge::on_literal(std::string_view text) {
  Level& level = levels_.back();
  if (level.key == Word::enabled) {
    (text == "false" && level.is_exact_key ? level.is_switched_off : level.is_switched_on) = true;
  } else if (level.key == Word::stream && level.is_root) {
    facts_.is_streamed = text == "true";
  } else if (level.key == Word::include_usage && level.parent == Word::stream_options) {
    facts_.asks_for_usage = text == "true";
  } else if (level.key == Word::max_tokens || level.key == Word::choices) {
    count_limit(text);
  }
}

void CallJudge::judge_type(std::string_view type) {
  Level& level = levels_.back();
  if (level.is_root && level.is_exact_key && facts_.type != "response.create") facts_.type = type;
  if (level.parent == Word::tools) {
    level.is_named = level.is_named || level.is_exact_key;
    judge_kind(kind_of_tool(type, api_));
  } else if (level.parent == Word::environment) {
    if (level.is_in_tool && type != "local") need(HostedTool::code_execution);
  } else if (level.parent == Word::content) {
    const bool is_result = level.is_exact_key && (type == "web_search_result" || type == "web_fetch_result");
    if (is_result ? level.has_other_type : level.is_result) need(HostedTool::url_inputs);
    (is_result ? level.is_result : level.has_other_type) = true;
    settle_suspect(level, false);
  }
}

void CallJudge::judge_kind(const ToolKind& kind) {
  if (!kind.is_known) return refuse_unknown_tool();
  if (!kind.needs) return;
  kind.can_be_off&& levels_.back().is_object ? suspect(*kind.needs) : need(*kind.needs);
}

void CallJudge::judge_url(std::string_view url) {
  const Level& level = levels_.back();
  if (url.starts_with("data:image/") && level.is_object) image_start_ = scanner_.string_start();
  if (url.empty() || istarts_with(url, "data:")) return;
  if (level.key == Word::server_url || (level.key == Word::url && level.parent == Word::tools))
    return need(HostedTool::mcp);
  if (level.key == Word::file_data && has_only(url, "+/=")) return;  // bare base64
  if (level.key == Word::file_uri && is_uploaded_file(url)) {
    facts_.has_stored_context = true;
    return;
  }
  if (level.key != Word::url) return need(HostedTool::url_inputs);
  if (level.parent == Word::content && level.is_object && !level.has_other_type) {
    if (!level.is_result) suspect(HostedTool::url_inputs);
  } else if (level.parent != Word::citation && level.parent != Word::result) {
    need(HostedTool::url_inputs);
  }
}

void CallJudge::judge_model(std::string_view model) {
  if (levels_.back().is_root && facts_.model.empty()) facts_.model = model;
  if (model.size() >= JsonScanner::most_text_bytes) refuse(unreadable_call("its model's name is too long"));
  if (icontains(model, "@preset")) refuse(stored_input_refusal());
  if (searches_the_web(model)) need(HostedTool::web_search);
}

void CallJudge::suspect(HostedTool tool) {
  if (allowed_.has(tool) || api_ == ModelApi::none) return;
  std::optional<Suspect>& earlier = levels_.back().suspect;
  if (earlier) return need(tool);
  earlier = Suspect{tool, scanner_.string_start()};
}

// A switch may stand twice, so only the object's end shows that it is off. A result can be megabytes long,
// and is cleared by its first `type`.
void CallJudge::settle_suspect(Level& level, bool is_closing) {
  if (!level.suspect) return;
  const bool is_cleared = level.parent == Word::content
                              ? level.is_result && !level.has_other_type
                              : is_closing && level.is_switched_off && !level.is_switched_on;
  if (!is_cleared || is_overdue(*level.suspect, is_closing ? scanner_.offset() : scanner_.string_start()))
    need(level.suspect->tool);
  level.suspect.reset();
}

void CallJudge::count_limit(std::string_view number) {
  const Level& level = levels_.back();
  if (!level.is_root && level.parent != Word::config && level.parent != Word::response) return;
  const double value = std::strtod(std::string(number).c_str(), nullptr);
  constexpr std::size_t most_limit_keys = 4;
  if (level.key == Word::max_tokens) {
    const bool counts = value >= 1 && facts_.limit_keys.size() < most_limit_keys;
    facts_.limit_keys.insert(counts ? limit_key_ : "");
  }
  if (!(value >= 1)) return;
  const auto count = static_cast<std::uint64_t>(std::min(value, largest_limit));
  if (level.key == Word::choices) {
    facts_.choices = std::max(facts_.choices, std::min<std::uint64_t>(count, 128));
  } else {
    ++facts_.output_limits;
    facts_.most_output += count;
  }
}

void CallJudge::end_image() {
  if (!image_start_) return;
  const bool has_next_key = scanner_.string_start() > *image_start_;
  const std::uint64_t size = (has_next_key ? scanner_.string_start() : scanner_.offset()) - *image_start_;
  image_bytes_ += size - std::min(size, bytes_for_an_image);
  image_start_.reset();
}

void CallJudge::need(HostedTool tool) {
  if (!allowed_.has(tool) && !refusal_) refuse(hosted_tool_refusal(tool, allowed_));
}

void CallJudge::refuse_unknown_tool() {
  refuse({RefusalCode::hosted_tool,
          "This call names a kind of server-side tool that keyweir does not know. It might reach any host, "
          "so no "
          "rule can allow it."});
}

void CallJudge::refuse(Refusal refusal) {
  if (!refusal_ && api_ != ModelApi::none) refusal_ = std::move(refusal);
}

}  // namespace keyweir::models
