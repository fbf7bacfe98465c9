#include "train/report/loss_curve.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "train/report/canvas.h"

namespace impasto::train {
namespace {

constexpr Size kPlot{800, 400};
constexpr std::int64_t kLeft = 72;
constexpr std::int64_t kMargin = 28;
constexpr Canvas::Colour kInk{60, 60, 60};
constexpr Canvas::Colour kGrid{228, 228, 228};

struct Line {
  Canvas::Colour colour;
  std::vector<double> heights;  ///< The log10 of the loss's moving average, for each column of the plot.
};

Line line_of(std::span<const Losses> losses, float Losses::* which, Canvas::Colour colour) {
  constexpr std::int64_t kSmoothing = 3;  // The radius of the moving average, in columns.
  constexpr double kMinLoss = 1e-9;
  const auto step_at = [&](std::int64_t column) {
    return std::clamp<std::int64_t>(column, 0, kPlot.width - 1) * std::ssize(losses) / kPlot.width;
  };
  Line line{colour};
  for (std::int64_t column = 0; column < kPlot.width; ++column) {
    const auto near = losses.first(step_at(column + kSmoothing) + 1).subspan(step_at(column - kSmoothing));
    double sum = 0;
    for (const Losses& each : near) sum += each.*which;
    line.heights.push_back(std::log10(std::max(sum / static_cast<double>(near.size()), kMinLoss)));
  }
  return line;
}

void draw_steps(Canvas& canvas, std::int64_t steps) {
  constexpr std::int64_t kParts = 4;
  for (std::int64_t part = 0; part <= kParts; ++part) {
    const std::string label = std::to_string(steps * part / kParts);
    const std::int64_t x = kLeft + kPlot.width * part / kParts;
    canvas.fill({x, kMargin}, {1, kPlot.height}, kGrid);
    canvas.write(label, {x - std::ssize(label) * Canvas::kLetterWidth / 2, kMargin + kPlot.height + 8}, kInk);
  }
}

}  // namespace

Tensor draw_loss_curve(std::span<const Losses> losses) {
  constexpr double kSlack = 0.2;
  std::vector lines{line_of(losses, &Losses::loss, {30, 100, 200})};
  if (losses[0].critic > 0) {
    lines.push_back(line_of(losses, &Losses::adversarial, {235, 130, 30}));
    lines.push_back(line_of(losses, &Losses::critic, {140, 140, 140}));
  }
  double low = lines[0].heights[0];
  double high = low;
  for (const Line& line : lines) {
    low = std::min(low, std::ranges::min(line.heights) - kSlack);
    high = std::max(high, std::ranges::max(line.heights) + kSlack);
  }
  const auto row_of = [&](double height) -> std::int64_t {
    return kMargin + std::llround((high - height) / (high - low) * kPlot.height);
  };

  Canvas canvas({kLeft + kPlot.width + kMargin, kPlot.height + 2 * kMargin});
  draw_steps(canvas, std::ssize(losses));
  for (auto power = static_cast<int>(std::floor(low)); power <= high; ++power) {
    for (const int digit : {1, 2, 5}) {
      const double height = power + std::log10(digit);
      if (height < low || height > high || (digit > 1 && high - low > 6)) continue;
      const std::string label = fmt::format("{:g}", digit * std::pow(10.0, power));
      canvas.fill({kLeft, row_of(height)}, {kPlot.width, 1}, kGrid);
      canvas.write(label,
                   {kLeft - (std::ssize(label) + 1) * Canvas::kLetterWidth,
                    row_of(height) - Canvas::kLetterHeight / 2},
                   kInk);
    }
  }
  for (const auto& [colour, heights] : lines) {
    for (std::int64_t column = 1; column < kPlot.width; ++column) {
      const auto [top, bottom] = std::minmax({row_of(heights[column - 1]), row_of(heights[column])});
      canvas.fill({kLeft + column - 1, top - 1}, {2, bottom - top + 2}, colour);
    }
  }
  return canvas.pixels();
}

}  // namespace impasto::train
