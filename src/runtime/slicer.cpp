#include "runtime/slicer.h"

#include <algorithm>
#include <chrono>
#include <cmath>

namespace impasto {
namespace {

using Clock = std::chrono::steady_clock;
using Command = CommandList::Command;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

const Kernel* kernel_of(const Command& command) {
  const auto* dispatch = std::get_if<Dispatch>(&command.action);
  return dispatch != nullptr ? dispatch->kernel : nullptr;
}

std::int64_t items_of(const Command& command) {
  const auto* copy = std::get_if<RowCopy>(&command.action);
  return copy != nullptr ? static_cast<std::int64_t>(copy->count) : kernel_of(command)->work_items();
}

double units_in(const Command& command, std::int64_t items) {
  const auto* copy = std::get_if<RowCopy>(&command.action);
  return static_cast<double>(items) * (copy != nullptr ? static_cast<double>(copy->bytes) : 1);
}

RowCopy rows_of(RowCopy copy, std::int64_t first, std::int64_t count) {
  for (PitchedMemory* rows : {&copy.to, &copy.from})
    rows->handle = static_cast<std::byte*>(rows->handle) + first * std::max(rows->pitch, copy.bytes);
  copy.count = count;
  return copy;
}

}  // namespace

/// Adds a measurement. Older measurements decay, so that the estimate follows changes in the machine's load.
void Slicer::ThroughputEstimate::update(double new_units, double new_milliseconds, double units_in_command) {
  const double decay = std::min(1.0, units_in_command / (units + new_units));
  units = units * decay + new_units;
  milliseconds = milliseconds * decay + new_milliseconds;
}

Slicer::Slicer(CommandList list, CommandQueue& queue, int host_threads)
    : list_(std::move(list)), queue_(queue), host_threads_(host_threads) {
  if (host_threads_ == 0) time_kernels();
}

void Slicer::time_kernels() {
  constexpr double kCopiedBytesPerMillisecond = 1e7;  // This assumes a slow bus, of 10 GB/s.
  std::vector<std::unique_ptr<CommandBuffer>> command_buffers;
  std::vector<const CommandBuffer*> each;
  std::vector<const Kernel*> kernels;
  throughputs_[nullptr] = {kCopiedBytesPerMillisecond, 1};
  for (const Command& command : list_.commands) {
    if (!throughputs_.try_emplace(kernel_of(command)).second) continue;
    kernels.push_back(kernel_of(command));
    each.push_back(
        command_buffers.emplace_back(queue_.record({&std::get<Dispatch>(command.action), 1})).get());
  }
  queue_.time(each);  // This is a warm-up, since the first launch of a kernel loads it.
  const std::vector<double> times = queue_.time(each);
  for (std::size_t i = 0; i < kernels.size(); ++i)
    throughputs_[kernels[i]] = {static_cast<double>(kernels[i]->work_items()), times[i]};
}

void Slicer::restart() {
  constexpr double kFlopsPerByte = 8;
  const bool all_timed = std::ranges::all_of(
      list_.commands, [&](const Command& command) { return throughputs_[kernel_of(command)].units > 0; });
  start_progress_ = {0};
  for (const Command& command : list_.commands) {
    const double cost =
        all_timed ? throughputs_[kernel_of(command)].milliseconds_for(units_in(command, items_of(command)))
                  : command.flops + kFlopsPerByte * command.bytes;
    start_progress_.push_back(start_progress_.back() +
                              std::max(cost, std::numeric_limits<double>::epsilon()));
  }
  for (double& start : start_progress_) start /= start_progress_.back();
  command_index_ = 0;
  item_index_ = 0;
}

double Slicer::progress() const {
  if (is_done()) return 1;
  const double within = static_cast<double>(item_index_) / static_cast<double>(items_of(current()));
  return std::min(std::lerp(start_progress_[command_index_], start_progress_[command_index_ + 1], within),
                  std::nextafter(1.0, 0.0));
}

/// Returns how many items of the current command to run next, or 0 to end the slice. `spent` is the slice's
/// time so far, in milliseconds.
std::int64_t Slicer::items_within(const SliceLimit& limit, double spent, bool is_first) {
  // The host fills only this fraction of the remaining time, and then checks the clock again.
  constexpr double kHostFraction = 0.8;
  // A batch on the host is at most this multiple of the work that its throughput estimate is based on.
  constexpr double kMaxGrowth = 3;
  const std::int64_t left = items_of(current()) - item_index_;
  const std::int64_t granularity = std::min<std::int64_t>(std::max(host_threads_, 1), left);
  auto max_items = static_cast<double>(left);
  if (limit.progress < start_progress_[command_index_ + 1]) {
    const double within = (limit.progress - start_progress_[command_index_]) /
                          (start_progress_[command_index_ + 1] - start_progress_[command_index_]);
    max_items =
        std::ceil(within * static_cast<double>(items_of(current()))) - static_cast<double>(item_index_);
    if (max_items <= 0) return is_first ? granularity : 0;
  }
  if (std::isinf(limit.milliseconds)) return static_cast<std::int64_t>(max_items);

  const ThroughputEstimate& throughput = throughputs_[kernel_of(current())];
  const double time_left = limit.milliseconds - spent;
  if (throughput.units == 0) return is_first || time_left > limit.milliseconds / 2 ? granularity : 0;
  const double affordable = time_left / throughput.milliseconds_for(units_in(current(), 1));
  if (affordable < static_cast<double>(granularity)) return is_first ? granularity : 0;
  max_items = std::min(max_items, host_threads_ == 0
                                      ? affordable
                                      : std::min(kHostFraction * affordable,
                                                 kMaxGrowth * throughput.units / units_in(current(), 1)));
  const auto items = static_cast<std::int64_t>(max_items);
  return items == left ? left : std::max(items / granularity * granularity, granularity);
}

/// Runs the next `items` of the current command. Returns the milliseconds, which are measured on the host and
/// estimated on a GPU.
double Slicer::run(std::int64_t items) {
  const Clock::time_point start = Clock::now();
  Dispatch part;
  if (const auto* copy = std::get_if<RowCopy>(&current().action)) {
    const auto [to, from, bytes, count] = rows_of(*copy, item_index_, items);
    queue_.copy_rows(to, from, bytes, count);
  } else {
    part = std::get<Dispatch>(current().action);
    part.range = {item_index_, item_index_ + items};
    queue_.run({&part, 1});
  }
  ThroughputEstimate& throughput = throughputs_[kernel_of(current())];
  if (host_threads_ == 0) return throughput.milliseconds_for(units_in(current(), items));
  queue_.finish();
  const double taken = milliseconds_since(start);
  throughput.update(units_in(current(), items), taken, units_in(current(), items_of(current())));
  return taken;
}

void Slicer::advance(const SliceLimit& limit) {
  double spent = 0;
  for (bool is_first = true; !is_done(); is_first = false) {
    const std::int64_t items = items_within(limit, spent, is_first);
    if (items == 0) break;
    spent += run(items);
    if ((item_index_ += items) < items_of(current())) continue;
    const bool was_kernel = kernel_of(current()) != nullptr;
    ++command_index_;
    item_index_ = 0;
    if (limit.is_one_step && was_kernel) break;
  }
  if (host_threads_ == 0) queue_.flush(nullptr);  // A GPU need not start the slice before this.
}

}  // namespace impasto
