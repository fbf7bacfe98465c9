#include "runtime/slicer.h"

#include <algorithm>
#include <chrono>
#include <cmath>

namespace impasto {
namespace {

using Clock = std::chrono::steady_clock;
using Move = Course::Move;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

const Kernel* kernel_of(const Move& move) {
  const auto* dispatch = std::get_if<Dispatch>(&move.action);
  return dispatch != nullptr ? dispatch->kernel : nullptr;
}

std::int64_t items_of(const Move& move) {
  const auto* copy = std::get_if<RowCopy>(&move.action);
  return copy != nullptr ? static_cast<std::int64_t>(copy->count) : kernel_of(move)->work_items();
}

double units_in(const Move& move, std::int64_t items) {
  const auto* copy = std::get_if<RowCopy>(&move.action);
  return static_cast<double>(items) * (copy != nullptr ? static_cast<double>(copy->bytes) : 1);
}

RowCopy rows_of(RowCopy copy, std::int64_t first, std::int64_t count) {
  for (PitchedMemory* rows : {&copy.to, &copy.from})
    rows->handle = static_cast<std::byte*>(rows->handle) + first * std::max(rows->pitch, copy.bytes);
  copy.count = count;
  return copy;
}

}  // namespace

/// Older times fade, so that it follows a machine that gets busy.
void Slicer::Pace::learn(double new_units, double new_milliseconds, double units_in_move) {
  const double kept = std::min(1.0, units_in_move / (units + new_units));
  units = units * kept + new_units;
  milliseconds = milliseconds * kept + new_milliseconds;
}

Slicer::Slicer(Course course, CommandQueue& commands, int host_threads)
    : course_(std::move(course)), commands_(commands), host_threads_(host_threads) {
  if (host_threads_ == 0) time_kernels();
}

void Slicer::time_kernels() {
  constexpr double kCopiedBytesPerMillisecond = 1e7;  // Over a slow bus.
  std::vector<std::unique_ptr<CommandBuffer>> command_buffers;
  std::vector<const CommandBuffer*> each;
  std::vector<const Kernel*> kernels;
  paces_[nullptr] = {kCopiedBytesPerMillisecond, 1};
  for (const Move& move : course_.moves) {
    if (!paces_.try_emplace(kernel_of(move)).second) continue;
    kernels.push_back(kernel_of(move));
    each.push_back(
        command_buffers.emplace_back(commands_.record({&std::get<Dispatch>(move.action), 1})).get());
  }
  commands_.time(each);  // The first run of a kernel loads it.
  const std::vector<double> times = commands_.time(each);
  for (std::size_t i = 0; i < kernels.size(); ++i)
    paces_[kernels[i]] = {static_cast<double>(kernels[i]->work_items()), times[i]};
}

void Slicer::restart() {
  constexpr double kFlopsPerByte = 8;
  const bool knows_all =
      std::ranges::all_of(course_.moves, [&](const Move& move) { return paces_[kernel_of(move)].units > 0; });
  marks_ = {0};
  for (const Move& move : course_.moves) {
    const double cost = knows_all ? paces_[kernel_of(move)].milliseconds_for(units_in(move, items_of(move)))
                                  : move.flops + kFlopsPerByte * move.bytes;
    marks_.push_back(marks_.back() + std::max(cost, std::numeric_limits<double>::epsilon()));
  }
  for (double& mark : marks_) mark /= marks_.back();
  move_ = 0;
  item_ = 0;
}

double Slicer::progress() const {
  if (is_done()) return 1;
  const double within = static_cast<double>(item_) / static_cast<double>(items_of(move()));
  return std::min(std::lerp(marks_[move_], marks_[move_ + 1], within), std::nextafter(1.0, 0.0));
}

/// Of the current move. 0 ends the slice.
std::int64_t Slicer::items_within(const SliceLimit& limit, double spent, bool is_first) {
  // The host takes only a part of what is left, and then looks at the clock again.
  constexpr double kHostShare = 0.8;
  constexpr double kMaxGrowth = 3;  // Over the work that a pace rests on.
  const std::int64_t left = items_of(move()) - item_;
  const std::int64_t grain = std::min<std::int64_t>(std::max(host_threads_, 1), left);
  auto most = static_cast<double>(left);
  if (limit.progress < marks_[move_ + 1]) {
    const double within = (limit.progress - marks_[move_]) / (marks_[move_ + 1] - marks_[move_]);
    most = std::ceil(within * static_cast<double>(items_of(move()))) - static_cast<double>(item_);
    if (most <= 0) return is_first ? grain : 0;
  }
  if (std::isinf(limit.milliseconds)) return static_cast<std::int64_t>(most);

  const Pace& pace = paces_[kernel_of(move())];
  const double time_left = limit.milliseconds - spent;
  if (pace.units == 0) return is_first || time_left > limit.milliseconds / 2 ? grain : 0;
  const double affordable = time_left / pace.milliseconds_for(units_in(move(), 1));
  if (affordable < static_cast<double>(grain)) return is_first ? grain : 0;
  most = std::min(most, host_threads_ == 0 ? affordable
                                           : std::min(kHostShare * affordable,
                                                      kMaxGrowth * pace.units / units_in(move(), 1)));
  const auto items = static_cast<std::int64_t>(most);
  return items == left ? left : std::max(items / grain * grain, grain);
}

/// Gives the milliseconds that they took, or will take.
double Slicer::run(std::int64_t items) {
  const Clock::time_point start = Clock::now();
  Dispatch part;
  if (const auto* copy = std::get_if<RowCopy>(&move().action)) {
    const auto [to, from, bytes, count] = rows_of(*copy, item_, items);
    commands_.copy_rows(to, from, bytes, count);
  } else {
    part = std::get<Dispatch>(move().action);
    part.range = {item_, item_ + items};
    commands_.run({&part, 1});
  }
  Pace& pace = paces_[kernel_of(move())];
  if (host_threads_ == 0) return pace.milliseconds_for(units_in(move(), items));
  commands_.finish();
  const double taken = milliseconds_since(start);
  pace.learn(units_in(move(), items), taken, units_in(move(), items_of(move())));
  return taken;
}

void Slicer::advance(const SliceLimit& limit) {
  double spent = 0;
  for (bool is_first = true; !is_done(); is_first = false) {
    const std::int64_t items = items_within(limit, spent, is_first);
    if (items == 0) return;
    spent += run(items);
    if ((item_ += items) < items_of(move())) continue;
    const bool was_kernel = kernel_of(move()) != nullptr;
    ++move_;
    item_ = 0;
    if (limit.is_one_step && was_kernel) return;
  }
}

}  // namespace impasto
