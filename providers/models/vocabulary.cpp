#include "providers/models/vocabulary.hpp"

#include <unordered_map>

#include "base/http/target.hpp"
#include "base/text/text.hpp"
#include "providers/models/json_scanner.hpp"

namespace keyweir::models {
namespace {

bool is_listed_in(std::string_view names, std::string_view name) {
  const auto all = split(names, " ");
  return std::find(all.begin(), all.end(), name) != all.end();
}

std::unordered_map<std::string_view, Word> make_words() {
  const auto spellings = std::to_array<std::pair<Word, std::string_view>>({
      {Word::free_form,
       "args arguments inputexamples json metadata clientmetadata partmetadata usermetadata responseformat "
       "internalchatmessagemetadatapassthrough headers redirecturi functions format"},
      {Word::content, "content"},
      {Word::citation,
       "citations annotations urlcitation action sources outputs results tabs statechanges web"},
      {Word::config, "generationconfig inferenceconfig params"},
      {Word::environment, "environment environmentid"},
      {Word::function_response, "functionresponse toolresponse functionresponses"},
      {Word::input, "input"},
      {Word::input_config, "inputconfig"},
      {Word::messages, "messages contents"},
      {Word::parameters, "parameters"},
      {Word::plugins, "plugins"},
      {Word::prompt, "prompt"},
      {Word::response, "response"},
      {Word::result, "result"},
      {Word::stream_options, "streamoptions"},
      {Word::system_tool, "systemtool"},
      {Word::tool_use, "tooluse"},
      {Word::tools, "tools tool definition"},
      {Word::choices, "n bestof candidatecount"},
      {Word::enabled, "externalwebaccess enabled"},
      {Word::file_data, "filedata"},
      {Word::file_name, "filename"},
      {Word::file_uri, "fileuri uri"},
      {Word::id, "id"},
      {Word::include_usage, "includeusage"},
      {Word::max_tokens, "maxtokens maxoutputtokens maxcompletiontokens"},
      {Word::model, "model models"},
      {Word::name, "name"},
      {Word::server_url, "serverurl mcpserverurl"},
      {Word::stream, "stream"},
      {Word::type, "type"},
      {Word::url, "url"},
      {Word::code_execution, "codeexecution"},
      {Word::container, "containerid networkpolicy"},
      {Word::harmless_tool,
       "functiondeclarations googlesearch googlesearchretrieval googlemaps filesearch computeruse toolspec "
       "cachepoint function"},
      {Word::mcp_servers, "mcpservers"},
      {Word::search_options, "websearchoptions searchparameters"},
      {Word::stored_context, "previousresponseid previousinteractionid conversation cachedcontent fileid"},
      {Word::stored_input,
       "inputfileid assistantid agent agentid agentreference preset trainingfile datasource workflow"},
      {Word::unknown_tool, "datasources"},
      {Word::url_context, "urlcontext"},
  });
  std::unordered_map<std::string_view, Word> words;
  for (const auto& [word, names] : spellings) {
    for (const std::string_view name : split(names, " ")) words.emplace(name, word);
  }
  return words;
}

[[gnu::noinline]] Word word_of_folded(std::string_view key) {
  static const auto words = make_words();
  std::array<char, JsonScanner::most_text_bytes>
      folded;  // NOLINT(*-member-init): filled as far as it is read
  std::size_t size = 0;
  for (std::size_t i = 0; i < key.size() && size < folded.size(); ++i) {
    // Go's parser also folds the long s and the Kelvin sign.
    if (key[i] == '\xc5' && key.substr(i).starts_with("\xc5\xbf")) {
      folded[size++] = 's';
      i += 1;
    } else if (key[i] == '\xe2' && key.substr(i).starts_with("\xe2\x84\xaa")) {
      folded[size++] = 'k';
      i += 2;
    } else if (key[i] != '_') {
      folded[size++] = to_lower(key[i]);
    }
  }
  const std::string_view name(folded.data(), size);
  if (const auto found = words.find(name); found != words.end()) return found->second;
  if (name.ends_with("schema")) return Word::free_form;
  const std::string_view singular = name.substr(0, size - (name.ends_with('s') ? 1 : 0));
  return singular.ends_with("url") || singular.ends_with("uri") ? Word::other_url : Word::other;
}

// `web_search_20250305` and `web_search_2025_08_26` are both `web_search`.
std::string_view without_date(std::string_view type) {
  const std::size_t start = type.find("_20");
  const bool is_dated = start != std::string_view::npos &&
                        type.find_first_not_of("0123456789_", start) == std::string_view::npos;
  return is_dated ? type.substr(0, start) : type;
}

}  // namespace

// Flattened, or GCC would call a function for each comparison.
[[gnu::flatten]] Word word_of(std::string_view key) {
  // Nearly all keys of a conversation are these.
  if (key == "type") return Word::type;
  if (key == "content") return Word::content;
  if (key == "id") return Word::id;
  if (key == "name") return Word::name;
  if (key == "input") return Word::input;
  if (key == "role" || key == "text" || key == "tool_use_id" || key == "call_id") return Word::other;
  return word_of_folded(key);
}

ToolKind kind_of_tool(std::string_view type, ModelApi api) {
  if (type == "function" || type == "custom") return {};
  const std::string_view kind = without_date(type);
  // The box runs these, or the vendor does with no host of the box's choosing.
  if (is_listed_in("namespace bash text_editor memory computer computer_use computer_use_preview "
                   "computer_toolset browser_toolset local_shell shell apply_patch tool_search "
                   "tool_search_tool_bm25 tool_search_tool_regex tool_reference tool_definition advisor "
                   "programmatic_tool_calling file_search image_generation google_search google_maps "
                   "openrouter:datetime openrouter:image_generation openrouter:apply_patch",
                   kind)) {
    return {};
  }
  // Anthropic's search asks its index. OpenAI's opens pages too, and OpenRouter may turn any into OpenAI's.
  if (kind == "web_search" && api != ModelApi::openrouter) {
    const bool is_anthropics = type.size() == std::string_view("web_search_20250305").size();
    return is_anthropics ? ToolKind{} : ToolKind{true, HostedTool::web_search, true};
  }
  const auto hosted = std::to_array<std::pair<HostedTool, std::string_view>>({
      {HostedTool::web_fetch, "web_fetch url_context openrouter:web_fetch"},
      {HostedTool::web_search, "web_search web_search_preview openrouter:web_search nova_grounding"},
      {HostedTool::mcp, "mcp mcp_toolset mcp_server mcp_tool_reference mcp_toolset_reference"},
      {HostedTool::code_execution,
       "code_execution code_interpreter openrouter:bash openrouter:shell nova_code_interpreter"},
  });
  for (const auto& [tool, kinds] : hosted) {
    if (is_listed_in(kinds, kind)) return {true, tool};
  }
  return {false};
}

ToolKind kind_of_plugin(std::string_view id) {
  if (id == "web") return {true, HostedTool::web_search, true};
  if (id == "web-fetch") return {true, HostedTool::web_fetch, true};
  return {is_listed_in(
      "file-parser response-healing context-compression auto-router pareto-router moderation", id)};
}

bool searches_the_web(std::string_view model) {
  const std::string name = to_lower(model);
  const auto marks = {":online", "search-preview", "search-api", "deep-research", "perplexity/"};
  return std::any_of(marks.begin(), marks.end(), [&](std::string_view mark) { return contains(name, mark); });
}

// A provider's hosts may put anything before the vendor's paths, so only their words are looked at.
ModelRoute::ModelRoute(std::string_view target, ModelApi api) {
  const std::string_view sent = target.substr(0, target.find('?'));
  const std::string path = to_lower(percent_decode(percent_decode(sent)));
  std::vector<std::string_view> words = split(path, "/\\:;");
  std::erase_if(words, [](std::string_view word) { return word.empty() || word == "."; });
  const auto has = [&](std::string_view names) {
    const auto all = split(names, " ");
    return std::find_first_of(words.begin(), words.end(), all.begin(), all.end()) != words.end();
  };
  const std::string_view last = words.empty() ? "" : words.back();
  const bool is_plain = sent.find_first_of("%;\\") == std::string_view::npos;

  is_completion = has("completions");
  const bool generates = contains(path, "generat") ||
                         has("messages responses completions interactions converse converse-stream invoke "
                             "invoke-with-response-stream");
  const bool embeds = has("embeddings embedcontent batchembedcontents");
  const bool is_free = is_plain && is_listed_in("count_tokens input_tokens cancel", last);
  writes_tokens = generates && !is_free;
  uses_tokens = writes_tokens || embeds;
  limit_keys = split(is_completion             ? "max_tokens max_completion_tokens"
                     : has("responses")        ? "max_output_tokens"
                     : has("batches")          ? ".max_tokens"
                     : has("messages")         ? "max_tokens"
                     : api == ModelApi::gemini ? ".maxOutputTokens .max_output_tokens"
                                               : "max_tokens .maxTokens .max_output_tokens",
                     " ");
  // Google's hosts read protobuf and batches of requests too.
  takes_only_json = generates || api == ModelApi::gemini || has("realtime videos batches");
  is_raw_upload = api == ModelApi::gemini && is_plain && has("upload") &&
                  (last == "files" || last == "uploadtofilesearchstore");
  runs_stored_agent = api == ModelApi::anthropic
                          ? has("sessions deployments dreams") && !(is_plain && generates)
                          : has("backend-api") && has("conversation tasks apps");
  opens_pages = has("alpha") && has("search");  // as Codex can ask, apart from any model call

  for (const QueryParameter& parameter :
       split_query(target.substr(std::min(sent.size() + 1, target.size())), "&;")) {
    const std::string key = to_lower(percent_decode(parameter.key));
    has_body_in_query =
        has_body_in_query || key == "$req" || key == "$ct" || (generates && contains(key, "."));
    has_field_mask = has_field_mask || key == "fields" || key == "$fields";
  }
  const auto segments = split(sent, "/");
  for (std::size_t i = 0; i + 1 < segments.size(); ++i) {
    if (segments[i] == "model") model = percent_decode(segments[i + 1]);
    if (segments[i] == "models") model = segments[i + 1].substr(0, segments[i + 1].find(':'));
  }
}

}  // namespace keyweir::models
