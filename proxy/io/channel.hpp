#pragma once

#include <memory>
#include <string_view>

#include "proxy/io/byte_queue.hpp"
#include "proxy/io/runtime.hpp"
#include "proxy/io/tls_layer.hpp"

namespace keyweir {

// A connection's bytes, plain or under TLS (twice over, through an https parent proxy). No call on it calls
// the observer back: that happens only from the loop. It must not be destroyed from inside such a call.
class Channel {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;

    // Returns how many bytes it used. The rest is offered again when more has come, or after a hold.
    virtual std::size_t on_input(std::string_view bytes) = 0;
    // Called once, after all input has been offered outside a hold.
    virtual void on_input_end() = 0;
    // The handshake that `start_tls` began is done. If it fails, the input ends.
    virtual void on_secure() {}
    // Bytes that had to wait for the peer have all been sent.
    virtual void on_drained() {}
    // The peer takes no more. What is written from now on is dropped; input may still come.
    virtual void on_output_lost() {}
  };

  Channel(Runtime& runtime, Descriptor socket);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  Runtime& runtime() const { return *runtime_; }
  // From now on it counts toward this runtime, which is on the same loop.
  void move_to(Runtime& runtime);
  int fd() const { return watch_.fd(); }

  // Ends any hold, and offers the new observer what the last one left.
  void observe(Observer& observer);
  // Nothing more is reported, until there is a new observer.
  void ignore() { observer_ = nullptr; }
  // While held, nothing is offered, and reading stops at the first bytes: until then a hang-up is still
  // noticed.
  void hold(bool held);
  // For `on_input`, between two steps of its work. If true, it returns, and the rest is offered in a later
  // turn.
  bool should_yield() { return has_yielded_ = runtime_->loop.is_slice_over(); }
  bool has_unused_input() const { return !unused_.empty(); }
  // Whether the peer has sent or closed, even if the loop has not noticed yet.
  bool is_socket_readable() const;
  // In the socket, in TLS or here.
  bool has_input_waiting() const {
    return has_unused_input() || top_->may_have_input() || is_socket_readable();
  }
  // Whether it has closed, even behind bytes that are still unread.
  bool peer_has_closed() const;
  Layer::State input_state() const { return top_->state(); }
  const std::string& problem() const { return top_->problem(); }

  // Unused input is the handshake's first bytes.
  void start_tls(SslPointer ssl);
  // The TLS so far only leads to the proxy, and says nothing of what the client speaks to its destination.
  void hide_tls() { hides_inner_ = true; }
  bool is_tls() const { return (hides_inner_ ? outer_ : inner_) != nullptr; }
  std::string_view protocol() const;
  // How long the loop slept during the last handshake, which takes a round trip to the peer.
  SteadyClock::duration handshake_wait() const { return handshake_wait_; }
  // For a message that is incomplete. A peer without TCP_NODELAY sends the rest only once it has our ACK,
  // which the kernel would keep for 40 ms in the hope of an answer to send it with.
  void acknowledge_now();

  // Gathered, and sent before the loop waits again.
  void write(std::string_view bytes);
  // The peer is not keeping up: stop the source until `on_drained`.
  bool congested() const { return blocked_; }
  void flush();
  // For a whole message: if no others would be sent with it, the peer need not wait for our tidying up.
  void flush_unless_busy() {
    if (!runtime_->loop.is_busy()) flush();
  }
  bool has_lost_output() const { return output_lost_; }
  // The place in the output that has been reached. TLS has yet to add its few bytes to the last writes.
  std::uint64_t written() const { return sent_ + socket_.output.size() + unsealed_.size(); }
  // The process is not to end before the peer has taken the output up to this place.
  void owe_output(std::uint64_t place) { owed_ = std::max(owed_, place); }
  bool owes_output() const;
  // Sends what is left, then close_notify and FIN. `on_drained` follows if that has to wait.
  void finish_output();
  // Closing will reset the connection, so that the peer cannot mistake it for a proper end.
  void reset_on_close();

  // Counts this connection for as long as it lives.
  Budget::Share& count_toward(Budget& connections) { return counted_.emplace(connections); }
  // Breaks the connection at once, as the peer might have. It no longer counts.
  void sever();
  bool is_severed() const { return is_severed_; }

  // How the client showed which box it is. Absent toward an origin, and until it has.
  std::optional<std::string> proof;
  // Its IP address, or `unix`. Empty toward an origin.
  std::string client;

 private:
  class SocketLayer final : public Layer {
   public:
    explicit SocketLayer(int socket) : fd(socket) {}
    std::size_t read(std::span<char> buffer) override;
    void write(std::string_view bytes) override { output.append(bytes); }
    bool may_have_input() const override { return reads_left > 0 && state() == State::open; }
    void break_off() { end(State::broken, "the proxy cut the connection"); }

    int fd;
    int reads_left = 0;  // in this turn, so that no peer can keep the loop to itself
    ByteQueue output;
  };

  TlsLayer* top_tls() const { return outer_ ? outer_.get() : inner_.get(); }
  void charge_to_runtime();
  void pump();
  bool advance_handshake();
  void read_and_offer();
  void offer_unused();
  void offer_again();
  void seal();
  void send_output();
  void on_flush_due();
  void account();

  Runtime* runtime_;
  std::list<Channel*>::iterator place_;
  Watch watch_;
  SocketLayer socket_;
  std::unique_ptr<TlsLayer> inner_;
  std::unique_ptr<TlsLayer> outer_;
  Layer* top_ = &socket_;
  Observer* observer_ = nullptr;
  ByteQueue unused_;
  ByteQueue unsealed_;  // small writes, gathered into one TLS record
  Task pump_task_;
  Task flush_task_;
  std::optional<Budget::Share> buffered_;
  std::optional<Budget::Share> counted_;
  std::uint64_t sent_ = 0;
  std::uint64_t owed_ = 0;
  bool hides_inner_ = false;
  SteadyClock::duration slept_before_handshake_{};
  SteadyClock::duration handshake_wait_{};
  bool is_severed_ = false;
  bool held_ = false;
  bool has_yielded_ = false;
  bool unused_is_news_ = false;
  bool end_reported_ = false;
  bool blocked_ = false;
  bool owes_drained_ = false;
  bool finishing_ = false;
  bool output_lost_ = false;
  bool loss_reported_ = false;
};

// Sends what is left and closes. With `linger` it first waits a while for the peer to close, discarding its
// input, because closing on unread input resets the connection and can destroy a response that is on its way.
// For that reason it also waits for any output that is owed.
void close_gracefully(std::unique_ptr<Channel> channel, bool linger);

}  // namespace keyweir
