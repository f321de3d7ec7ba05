#include "sandbox-adapters/run/supervisor.hpp"

#include <condition_variable>
#include <csignal>
#include <thread>

#include "base/crypto/crypto.hpp"
#include "base/os/paths.hpp"
#include "base/os/terminal.hpp"
#include "sandbox-adapters/isolators/cleanup_process.hpp"
#include "sandbox-adapters/isolators/process.hpp"
#include "sandbox-adapters/plan/mirror_plan.hpp"
#include "sandbox-adapters/run/box_setup.hpp"
#include "sandbox-adapters/run/database_ports.hpp"
#include "sandbox-adapters/workspace/mirror_set.hpp"

namespace keyweir {
namespace {

constexpr Duration poll_interval{100};

// While it lives, the signals that are the box's wait for `SignalForwarder`, in this thread and all that it
// starts.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigemptyset(&blocked);
    for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH, SIGTSTP, SIGCONT})
      sigaddset(&blocked, number);
    struct sigaction hang_up {};
    ::sigaction(SIGHUP, nullptr, &hang_up);
    if (hang_up.sa_handler == SIG_IGN) sigdelset(&blocked, SIGHUP);  // as under nohup
    ::pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

  sigset_t blocked{};

 private:
  sigset_t before_{};
};

class SignalForwarder {
 public:
  SignalForwarder(const BlockedSignals& signals, BoxProcess& box)
      : thread_([this, &signals, &box] {
          for (int number = 0; ::sigwait(&signals.blocked, &number) == 0 && !is_over_;) {
            if (number == SIGINT || number == SIGTERM) ++interrupts_;
            box.signal(number);
          }
        }) {}
  SignalForwarder(const SignalForwarder&) = delete;
  SignalForwarder& operator=(const SignalForwarder&) = delete;
  ~SignalForwarder() {
    is_over_ = true;
    ::pthread_kill(thread_.native_handle(), SIGUSR1);
    thread_.join();
  }

  int interrupts() const { return interrupts_; }

 private:
  std::atomic<bool> is_over_ = false;
  std::atomic<int> interrupts_ = 0;
  std::thread thread_;
};

// The box has had their answers, and takes them for done.
void finish_uploads(Server& server, const Limits& limits, const SignalForwarder& forwarder) {
  constexpr Duration pause{10};
  constexpr int silent_pauses = 100;
  const Deadline deadline = SteadyClock::now() + limits.drain_timeout;
  const int interrupts = forwarder.interrupts();
  for (int pauses = 0; server.has_unfinished_uploads(); ++pauses) {
    if (SteadyClock::now() >= deadline || forwarder.interrupts() != interrupts) return;
    if (pauses == silent_pauses)
      tell_user("keyweir: an upload of the box's is still being sent; Ctrl-C gives it up");
    std::this_thread::sleep_for(pause);
  }
}

class PeriodicTask {
 public:
  explicit PeriodicTask(std::function<void()> task)
      : thread_([this, task = std::move(task)] {
          std::unique_lock lock(mutex_);
          while (!ended_.wait_for(lock, poll_interval, [this] { return is_over_; })) task();
        }) {}
  PeriodicTask(const PeriodicTask&) = delete;
  PeriodicTask& operator=(const PeriodicTask&) = delete;
  ~PeriodicTask() {
    {
      const std::lock_guard lock(mutex_);
      is_over_ = true;
    }
    ended_.notify_one();
    thread_.join();
  }

 private:
  std::mutex mutex_;
  std::condition_variable ended_;
  bool is_over_ = false;
  std::thread thread_;
};

void make_run_folders(BoxSpec& spec, const Adapter::Traits& traits, CleanupProcess& cleanup) {
  make_runs_folder();
  spec.id = to_hex(random_bytes(6));
  const Path folder = runs_folder() / spec.id;
  cleanup.remove_at_end(folder);
  spec.scratch = folder / "scratch";
  spec.shared.on_host = folder / "shared";
  spec.shared.in_box = traits.mounts ? "/run/keyweir" : spec.shared.on_host;
  spec.proxy_socket = spec.shared.on_host / "proxy.sock";
  for (const Path& each : {folder, spec.scratch, spec.shared.on_host}) or_throw(make_private_folder(each));
  spec.mounts.push_back({Mount::Kind::readable, spec.shared.in_box, spec.shared.on_host});
}

// It names the program alone, since an argument may be a secret.
AuditEvent start_event(const LoadedConfig& loaded, const BoxSpec& spec, workspace::MirrorSet& mirrors) {
  return {"start",
          loaded.box,
          {{"program", spec.command.empty() ? "" : spec.command.front()},
           {"undo", mirrors.mirrors().empty() ? "" : mirrors.mirrors().front().run()}}};
}

}  // namespace

int run_in_box(const LoadedConfig& loaded, BoxSpec spec, workspace::MirrorSet& mirrors, Adapter& adapter,
               const RunOptions& options) {
  const BlockedSignals signals;
  const Adapter::Traits traits = adapter.traits();
  CleanupProcess cleanup;
  make_run_folders(spec, traits, cleanup);
  std::mutex reloading;
  std::optional<Server> proxy;
  std::unique_ptr<BoxProcess> box;
  // It ends before those two, which a reload uses.
  const std::unique_ptr<RunControl> control = options.make_control ? options.make_control() : nullptr;
  Server::Options settings{
      .audit = options.audit, .version = KEYWEIR_VERSION, .on_record = options.on_record};
  if (control) control->add_to(settings);
  Server& server = proxy.emplace(settings, loaded);
  server.listen(ListenerKind::proxy, "unix:" + spec.proxy_socket.native());
  open_database_ports(spec, server);
  RunServices services{server, cleanup};
  write_box_environment(spec, loaded, adapter.proxy_address(services));
  prepare_mirror_mounts(spec, traits.moves_mirrors);
  mirrors.follow();

  server.record(start_event(loaded, spec, mirrors));
  box = adapter.start(spec, services);
  const SignalForwarder forwarder(signals, *box);
  const auto replace_config = [&](const std::function<LoadedConfig()>& make) {
    const std::lock_guard lock(reloading);
    LoadedConfig amended = make();
    Result<void> reloaded = server.reload([&] { return amended; });
    if (reloaded) control->use(amended);
    if (reloaded && options.on_amended) options.on_amended(amended.policy);
    return reloaded;
  };
  if (control) control->open(server, replace_config);
  const PeriodicTask follow_policy([&] {
    const std::lock_guard lock(reloading);
    const std::optional<LoadedConfig> changed =
        options.changed_config ? options.changed_config() : std::nullopt;
    if (!changed) return;
    const Result<void> reloaded = server.reload([&] { return *changed; });
    if (reloaded && control) control->use(*changed);
    const bool has_same_box = changed->policy.box().text() == loaded.policy.box().text();
    tell_user(!reloaded      ? "keyweir: the policy stays as it was: " + reloaded.error().message
              : has_same_box ? "keyweir: the changed policy is in force"
                             : "keyweir: the policy's changes to `box:` need a restart of the box; its other "
                               "rules hold from now on");
  });
  const int status = box->wait();
  finish_uploads(server, loaded.limits, forwarder);
  server.record({"end", loaded.box, {{"exit_status", std::int64_t{status}}}});
  return status;
}

}  // namespace keyweir
