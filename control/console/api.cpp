#include "control/console/api.hpp"

#include <set>

#include "audit/chain/keys.hpp"
#include "audit/log_finder.hpp"
#include "audit/reader.hpp"
#include "base/text/text.hpp"
#include "base/time/timestamp.hpp"
#include "control/console/activity.hpp"
#include "control/console/answers.hpp"
#include "control/console/file_changes.hpp"
#include "control/console/rows.hpp"
#include "control/console/run_report.hpp"
#include "control/socket/messages.hpp"

namespace keyweir {
namespace {

namespace json = boost::json;

constexpr std::size_t most_runs_listed = 200;

HistoryQuery history_query_of(const json::object& message) {
  const auto given = [&](std::string_view key) {
    std::string text = text_at(message, key);
    return text.empty() ? std::nullopt : std::optional(std::move(text));
  };
  const std::string show = text_at(message, "show");
  HistoryQuery query{.text = text_at(message, "text"), .cursor = text_at(message, "cursor")};
  query.with_events = show.empty();
  if (const std::int64_t most = number_at(message, "most"); most > 0)
    query.limit = std::min<std::size_t>(most, HistoryQuery::most_lines);
  Selection& selection = query.selection;
  selection.box = given("box");
  selection.run = given("run");
  selection.provider = given("provider");
  selection.only_writes = show == "writes";
  if (show == "allowed" || show == "writes" || show == "refused") selection.allowed = show != "refused";
  if (const auto since = given("since")) selection.since = parse_timestamp(*since);
  if (const auto until = given("until")) selection.until = parse_timestamp(*until);
  return query;
}

}  // namespace

class ConsoleApi::State {
 public:
  State(const Path& folder, const std::vector<Path>& logs)
      : folder_(folder), answers_(folder), history_(folder) {
    recent_.add(folder / "audit");
    recent_.add(linked_logs_folder(folder));
    for (const Path& log : logs) {
      recent_.add(log);
      history_.add(log);
    }
  }

  json::object carry_out(const json::object& message) {
    const std::string command = text_at(message, "do");
    if (command == "state") return answers_.state();
    if (command == "revoke") return answers_.revoke(message);
    if (message.contains("held")) return answers_.on_held(message);
    if (command == "plot")
      return plot(static_cast<std::size_t>(number_at(message, "span")) % Activity::spans.size());
    if (command == "search") return search(message);
    if (command == "runs") return runs(to_lower(printable(text_at(message, "text"))));
    if (command == "run") return report(text_at(message, "run"));
    if (is_among(command, std::array{"files", "diff", "apply", "discard", "undo"})) return files(message);

    const bool is_change = message.contains("refusal");
    if (!is_change && command != "record") throw UserError("no such command");
    const std::string line = find_line(text_at(message, is_change ? "refusal" : "id"));
    RecordParser parser;
    const ParsedRecord* record = parser.parse(line);
    if (record == nullptr) throw UserError("No log has that record. Old logs are removed in time.");
    if (!is_change) return row_of(*record);
    if (!is_signed(line))
      throw UserError("no proxy of this state folder has signed that record, so a box may have written it");
    return answers_.on_refusal(message, *record);
  }

 private:
  json::object plot(std::size_t span) {
    const std::lock_guard lock(activity_mutex_);
    const WallClock::time_point now = WallClock::now();
    const auto read =
        recent_.read([&](const ParsedRecord& entry, const Path& /*log*/) { activity_.add(entry, now); });
    json::object message = activity_.plot(span, now);
    if (!read) message["problem"] = read.error().message;
    return message;
  }

  json::object search(const json::object& message) {
    const std::lock_guard lock(history_mutex_);
    const HistoryPage page = history_.search(history_query_of(message));
    json::array rows;
    RecordParser parser;
    for (const std::string& line : page.lines) {
      const ParsedRecord* record = parser.parse(line);
      if (record != nullptr && !(text_at(message, "show") == "refused" && is_undecided(*record)))
        rows.push_back(row_of(*record));
    }
    return {{"rows", std::move(rows)}, {"older", page.next}};
  }

  std::string find_line(const std::string& id) {
    const std::lock_guard lock(history_mutex_);
    return history_.find(id).value_or("");
  }

  bool is_signed(std::string_view line) {
    const auto keys = read_file(AuditKey::public_file(folder_));
    const std::lock_guard lock(history_mutex_);
    return keys && !line.empty() && history_.is_signed(line, AuditPublicKeys::from_pem(*keys));
  }

  std::vector<RunTotals> all_runs() {
    const std::lock_guard lock(history_mutex_);
    return history_.runs();
  }

  RunTotals find_run(const std::string& id) {
    for (RunTotals& run : all_runs()) {
      if (run.id == id) return std::move(run);
    }
    throw UserError(
        "No log has that run. Old logs are removed in time, and a new run takes a second to show.");
  }

  json::object runs(const std::string& text) {
    const std::set<std::string> live = answers_.live_runs();
    std::vector<RunTotals> all = all_runs();
    std::erase_if(all, [&](const RunTotals& run) { return !icontains(run.box + " " + run.workspace, text); });
    // By their start, or each request would move a line from under the pointer.
    std::sort(all.begin(), all.end(),
              [](const RunTotals& a, const RunTotals& b) { return a.first > b.first; });
    json::array rows;
    for (const RunTotals& run : all) {
      if (rows.size() < most_runs_listed || live.contains(run.id))
        rows.push_back(row_of(run, live.contains(run.id)));
    }
    return {{"runs", std::move(rows)}, {"total", all.size()}};
  }

  json::object report(const std::string& id) {
    // Asked first: a proxy writes its last records after it has stopped answering.
    const bool is_live = answers_.live_runs().contains(id);
    const RunTotals run = find_run(id);
    const std::lock_guard lock(history_mutex_);
    const std::string version = run.last + std::to_string(run.allowed + run.refused);
    const Deadline now = SteadyClock::now();
    const bool is_same_run = text_at(report_, "run") == id && flag_at(report_, "live") == is_live;
    if (is_same_run && (version == report_version_ || now < next_report_)) return report_;
    report_ = report_of_run(history_, run, is_live);
    report_version_ = version;
    // A page that stays open on a huge run takes a tenth of a core at most.
    next_report_ = now + 10 * (SteadyClock::now() - now);
    return report_;
  }

  json::object files(const json::object& message) {
    const RunTotals run = find_run(text_at(message, "run"));
    const std::string undo_name =
        is_signed(trim(run.start_line)) ? text_at(parse_message(run.start_line), "undo") : "";
    const std::lock_guard lock(files_mutex_);
    return act_on_files({folder_, run.box, percent_decode(run.workspace), undo_name}, message);
  }

  const Path folder_;
  ConsoleAnswers answers_;
  std::mutex files_mutex_;

  std::mutex activity_mutex_;
  AuditReader recent_{{.follow = true, .changed_since = WallClock::now() - std::chrono::hours(24)}};
  Activity activity_;

  std::mutex history_mutex_;
  History history_;
  json::object report_;  // the last one
  std::string report_version_;
  Deadline next_report_;
};

ConsoleApi::ConsoleApi(const Path& state, const std::vector<Path>& logs)
    : state_(std::make_shared<State>(state, logs)) {}

std::string ConsoleApi::reply_to(std::string_view text) const {
  return message_text(state_->carry_out(parse_message(text)));
}

}  // namespace keyweir
