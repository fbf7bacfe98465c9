// Runs a frame a little at a time.
#pragma once

#include <limits>
#include <map>
#include <variant>

#include "backends/backend.h"

namespace impasto {

struct RowCopy {
  PitchedMemory to;
  PitchedMemory from;
  std::size_t bytes = 0;
  std::size_t count = 0;
};

/// All that a frame does between its inputs and its outputs, in memory that is not the caller's.
struct Course {
  struct Move {
    std::variant<Dispatch, RowCopy> action;
    double flops = 0;
    double bytes = 0;
  };

  std::vector<Location> inputs;
  std::vector<Move> moves;
  std::vector<Location> outputs;
  std::vector<std::unique_ptr<Buffer>> buffers;  ///< Those that it needs beside the arena.
};

/// A slice ends at whichever of these it meets first.
struct SliceLimit {
  double milliseconds = std::numeric_limits<double>::infinity();
  double progress = 1;
  bool is_one_step = false;
};

/// The host times its work as it goes. A GPU does its work later, so its kernels are timed once, at the
/// start.
class Slicer {
 public:
  /// For `host_threads`, see `Backend`. The commands outlive it.
  Slicer(Course course, CommandQueue& commands, int host_threads);

  const Course& course() const { return course_; }

  void restart();
  /// Always does some work. On the host, that is done when it returns.
  void advance(const SliceLimit& limit);
  bool is_done() const { return move_ == course_.moves.size(); }
  double progress() const;

 private:
  /// Of one kernel, or of all copies.
  struct Pace {
    void learn(double new_units, double new_milliseconds, double units_in_move);
    double milliseconds_for(double some_units) const { return some_units * milliseconds / units; }

    double units = 0;  ///< Work items, or bytes.
    double milliseconds = 0;
  };

  const Course::Move& move() const { return course_.moves[move_]; }
  void time_kernels();
  std::int64_t items_within(const SliceLimit& limit, double spent, bool is_first);
  double run(std::int64_t items);

  Course course_;
  CommandQueue& commands_;
  int host_threads_;
  std::map<const Kernel*, Pace> paces_;
  std::vector<double> marks_;  ///< The progress at the start of each move, and then 1.
  std::size_t move_ = 0;
  std::int64_t item_ = 0;
};

}  // namespace impasto
