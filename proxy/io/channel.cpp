#include "proxy/io/channel.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <system_error>

#include "base/net/socket.hpp"

namespace keyweir {
namespace {

constexpr std::size_t record_bytes = 16384;
constexpr std::size_t eager_flush_bytes = std::size_t{96} << 10;
constexpr std::size_t scarce_read_bytes = 4096;
constexpr std::size_t shared_read_bytes = std::size_t{32} << 10;
constexpr int reads_per_turn = 4;

bool would_block() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

std::size_t Channel::SocketLayer::read(std::span<char> buffer) {
  if (!may_have_input()) return 0;
  const ssize_t count = ::recv(fd, buffer.data(), buffer.size(), 0);
  // After a short read the socket is empty, and asking again would only cost a system call.
  reads_left = count == std::ssize(buffer) ? reads_left - 1 : 0;
  if (count > 0) return count;
  if (count == 0) end(State::ended);
  if (count < 0 && !would_block()) end(State::broken, std::generic_category().message(errno));
  return 0;
}

Channel::Channel(Runtime& runtime, Descriptor socket)
    : runtime_(&runtime),
      watch_(
          runtime.loop, std::move(socket),
          [this] {
            socket_.reads_left = reads_per_turn;
            pump();
          },
          [this] {
            blocked_ = false;
            on_flush_due();
          }),
      socket_(watch_.fd()),
      pump_task_(runtime.loop, [this] { pump(); }),
      flush_task_(runtime.loop, [this] { on_flush_due(); }),
      buffered_(std::in_place, *runtime.buffered_bytes) {
  place_ = runtime.channels.insert(runtime.channels.end(), this);
  charge_to_runtime();
}

void Channel::charge_to_runtime() {
  watch_.charge_to(*runtime_->time_share);
  pump_task_.charge_to(*runtime_->time_share);
}

Channel::~Channel() { runtime_->channels.erase(place_); }

void Channel::move_to(Runtime& runtime) {
  runtime.channels.splice(runtime.channels.end(), runtime_->channels, place_);
  if (std::exchange(runtime_, &runtime) == &runtime) return;
  charge_to_runtime();
  buffered_.emplace(*runtime.buffered_bytes);
  account();
}

void Channel::sever() {
  is_severed_ = true;
  counted_.reset();
  reset_on_close();
  socket_.break_off();
  top_ = &socket_;
  unused_.clear();
  output_lost_ = true;
  pump_task_.run_soon();
  flush_task_.run_soon();
}

void Channel::observe(Observer& observer) {
  observer_ = &observer;
  held_ = end_reported_ = loss_reported_ = false;
  offer_again();
  if (output_lost_) flush_task_.run_soon();
}

void Channel::hold(bool held) {
  if (std::exchange(held_, held) && !held) offer_again();
}

void Channel::offer_again() {
  unused_is_news_ = true;
  pump_task_.run_soon();
}

bool Channel::is_socket_readable() const {
  char byte = 0;
  return ::recv(fd(), &byte, 1, MSG_PEEK) >= 0 || !would_block();
}

bool Channel::peer_has_closed() const {
#ifdef POLLRDHUP
  pollfd wanted{fd(), POLLRDHUP, 0};
#else
  pollfd wanted{fd(), POLLIN, 0};  // macOS then reports the peer's end as POLLHUP
#endif
  return ::poll(&wanted, 1, 0) > 0 && (wanted.revents & ~POLLIN) != 0;
}

void Channel::start_tls(SslPointer ssl) {
  seal();
  auto& layer = inner_ ? outer_ : inner_;
  layer = std::make_unique<TlsLayer>(std::move(ssl), *top_, std::exchange(unused_, {}));
  top_ = layer.get();
  slept_before_handshake_ = runtime_->loop.time_slept();
  pump_task_.run_soon();
}

std::string_view Channel::protocol() const { return is_tls() ? top_tls()->protocol() : std::string_view(); }

void Channel::acknowledge_now() {
#ifdef TCP_QUICKACK
  set_option(fd(), IPPROTO_TCP, TCP_QUICKACK);
#endif
}

bool Channel::advance_handshake() {
  TlsLayer* tls = top_tls();
  if (tls == nullptr || tls->is_established()) return true;
  if (tls->state() != Layer::State::open) return false;
  const bool is_done = tls->handshake();
  if (socket_.output.empty()) acknowledge_now();
  if (is_done) {
    handshake_wait_ = runtime_->loop.time_slept() - slept_before_handshake_;
    pump_task_.run_soon();
    observer_->on_secure();
  }
  return false;
}

void Channel::pump() {
  if (observer_ == nullptr) return;
  if (!is_severed_ && runtime_->loop.is_slice_over()) return pump_task_.run_later();
  if (advance_handshake()) read_and_offer();
  if (!socket_.output.empty()) flush_task_.run_last();  // TLS has things of its own to say
  account();

  const bool has_more = std::exchange(has_yielded_, false) && has_unused_input();
  unused_is_news_ = unused_is_news_ || has_more;
  if (observer_ == nullptr || (held_ && has_unused_input())) return;
  if (has_more) return pump_task_.run_later();
  if (top_->state() == Layer::State::open) {
    top_->may_have_input() ? pump_task_.run_later() : watch_.want_read();
  } else if (!(unused_is_news_ && has_unused_input()) && !std::exchange(end_reported_, true)) {
    observer_->on_input_end();
  }
}

void Channel::read_and_offer() {
  if (has_unused_input() && (held_ || unused_is_news_)) return offer_unused();
  const std::size_t size = runtime_->buffered_bytes->exhausted() ? scarce_read_bytes
                           : runtime_->loop.is_shared()          ? shared_read_bytes
                                                                 : Runtime::read_size;
  std::string_view bytes(runtime_->scratch.data(), top_->read({runtime_->scratch.data(), size}));
  if (bytes.empty()) return;
  if (held_ || has_unused_input()) {
    unused_.append(bytes);
    return offer_unused();
  }
  unused_is_news_ = false;
  bytes.remove_prefix(observer_->on_input(bytes));
  unused_.append(bytes);
}

void Channel::offer_unused() {
  if (held_) return;
  unused_is_news_ = false;
  unused_.consume(observer_->on_input(unused_.view()));
}

void Channel::write(std::string_view bytes) {
  if (output_lost_ || finishing_) return;
  if (!inner_) {
    socket_.write(bytes);
  } else if (bytes.size() < record_bytes) {
    unsealed_.append(bytes);
  } else {
    // Fill up the record that was begun, then encrypt straight from the caller's bytes.
    const std::size_t filler = unsealed_.empty() ? 0 : record_bytes - unsealed_.size() % record_bytes;
    unsealed_.append(bytes.substr(0, filler));
    seal();
    if (bytes.size() > filler) top_->write(bytes.substr(filler));
  }
  if (socket_.output.size() + unsealed_.size() >= eager_flush_bytes) flush();
  flush_task_.run_last();
}

void Channel::seal() {
  if (unsealed_.empty()) return;
  top_->write(unsealed_.view());
  unsealed_.clear();
}

void Channel::flush() {
  seal();
  if (output_lost_) socket_.output.clear();
  if (!blocked_ && !socket_.output.empty()) send_output();
  account();
}

void Channel::send_output() {
  const std::string_view bytes = socket_.output.view();
  const ssize_t count = ::send(fd(), bytes.data(), bytes.size(), 0);
  output_lost_ = count < 0 && !would_block();
  socket_.output.consume(output_lost_ ? bytes.size() : std::max<ssize_t>(count, 0));
  sent_ += std::max<ssize_t>(count, 0);
  if (output_lost_) flush_task_.run_soon();
  if (!socket_.output.empty()) {
    blocked_ = owes_drained_ = true;
    watch_.want_write();
  } else if (finishing_) {
    ::shutdown(fd(), SHUT_WR);
  }
}

bool Channel::owes_output() const {
  if (owed_ == 0 || output_lost_ || input_state() == Layer::State::broken) return false;
  const std::uint64_t sent = sent_ + (finishing_ ? 1 : 0);  // Linux counts a FIN as a byte
  return sent < owed_ + unsent_bytes(fd());
}

void Channel::on_flush_due() {
  flush();
  if (observer_ != nullptr && output_lost_ && !std::exchange(loss_reported_, true))
    observer_->on_output_lost();
  if (observer_ != nullptr && !blocked_ && std::exchange(owes_drained_, false)) observer_->on_drained();
}

void Channel::finish_output() {
  if (std::exchange(finishing_, true)) return;
  seal();
  for (TlsLayer* tls : {outer_.get(), inner_.get()}) {
    if (tls != nullptr) tls->send_close_notify();
  }
  if (socket_.output.empty()) ::shutdown(fd(), SHUT_WR);
  flush();
}

void Channel::reset_on_close() {
  const linger at_once{1, 0};
  ::setsockopt(fd(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

void Channel::account() { buffered_->set(unused_.size() + socket_.output.size()); }

namespace {

class Closer final : public LoopOwned, Channel::Observer {
 public:
  Closer(std::unique_ptr<Channel> channel, bool linger)
      : channel_(std::move(channel)),
        timer_(channel_->runtime().loop, [this] { on_timeout(); }),
        linger_(linger) {}

  void start() {
    channel_->observe(*this);
    channel_->finish_output();
    timer_.set(channel_->runtime().limits.idle_timeout);
    on_drained();
  }

 private:
  static constexpr Duration linger_silence{1000};
  static constexpr Duration owing_interval{100};
  // Lingering is for a peer in mid-upload. One that only trickles must not keep its place by it.
  static constexpr std::size_t least_bytes_to_linger = 4096;

  std::size_t on_input(std::string_view bytes) override {
    heard_ += bytes.size();
    if (heard_ >= least_bytes_to_linger) {
      heard_ = 0;
      on_drained();
    }
    return bytes.size();
  }
  void on_input_end() override {
    linger_ = false;
    on_drained();
  }
  void on_drained() override {
    if (channel_->congested()) return;
    if (!linger_ && !channel_->owes_output()) return leave();
    const Runtime& runtime = channel_->runtime();
    give_up_ = std::min(give_up_, runtime.loop.now() + runtime.limits.idle_timeout);
    timer_.set(std::min(give_up_, runtime.loop.now() + (linger_ ? linger_silence : owing_interval)));
  }
  void on_output_lost() override { leave(); }
  // A silent peer may just be slow to read what the kernel still holds for it.
  void on_timeout() {
    const bool is_sending = !channel_->congested() && unsent_bytes(channel_->fd()) > 0;
    is_sending && channel_->runtime().loop.now() < give_up_ ? on_drained() : leave();
  }

  std::unique_ptr<Channel> channel_;
  Timer timer_;
  Deadline give_up_ = Deadline::max();
  std::size_t heard_ = 0;
  bool linger_;
};

}  // namespace

void close_gracefully(std::unique_ptr<Channel> channel, bool linger) {
  EventLoop& loop = channel->runtime().loop;
  loop.spawn<Closer>(std::move(channel), linger).start();
}

}  // namespace keyweir
