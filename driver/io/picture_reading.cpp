#include <numeric>

#include "driver/io/picture_layout.hpp"
#include "driver/io/pictures.hpp"
#include "driver/io/pixel_loops.hpp"
#include "driver/io/pixel_mapping.hpp"

namespace warpweld::io {
namespace {

/// Statistics of a picture's pixel values, without alpha.
struct Levels {
  double largest = 0;
  /// Some pixel is not grey.
  bool hasColour = false;
  /// All pixels that are not black are the same.
  bool isTwoTone = true;
  /// Each level is an 8-bit one that was widened to 16 bits.
  bool fitsEightBits = true;
};

/// Unless `needsAll`, this looks only as far as the row that shows the picture to be no mask.
Levels levelsOf(const Tensor& pixels, bool needsAll) {
  Levels levels;
  std::vector<double> tone;
  const auto add = [&](std::span<const double> pixel) {
    const std::span<const double> colours = pixel.first(coloursOf(std::ssize(pixel)));
    const auto [least, most] = std::ranges::minmax(colours);
    levels.largest = std::max(levels.largest, most);
    levels.hasColour = levels.hasColour || least != most;
    levels.fitsEightBits = levels.fitsEightBits && static_cast<int>(most) % 257 == 0;
    if (most == 0) return;
    if (tone.empty()) tone.assign(colours.begin(), colours.end());
    levels.isTwoTone = levels.isTwoTone && std::ranges::equal(colours, tone);
  };
  const Shape& shape = pixels.shape();
  for (int64_t y = 0; y < shape[0] && (needsAll || levels.isTwoTone || levels.largest <= 1); ++y)
    forEachPixel(pixels.strided({1, shape[1], shape[2]}, pixels.strides(), y * pixels.strides()[0]), add);
  return levels;
}

/// Whether each pixel's colour is the grey level of its index, so that the two are the same thing.
bool showsItsIndices(const Picture& picture) {
  const Tensor indices = picture.indices.dense();
  const auto* index = indices.data<uint8_t>();
  bool isSame = true;
  forEachPixel(picture.pixels, [&](std::span<const double> pixel) {
    isSame = isSame && std::ranges::count(pixel.first(3), static_cast<double>(*index)) == 3;
    ++index;
  });
  return isSame;
}

/// Whether `input` gets a picture's palette indices rather than its colours.
bool takesIndices(const Picture& picture, const ValueInfo& input, const FileOptions& options) {
  if (!picture.indices.defined()) return false;
  if (options.palette != PaletteUse::Auto) return options.palette == PaletteUse::Indices;
  const bool takesLabels = isLabelType(input.type) || input.type == DataType::Bool;
  if (fitTo((takesLabels ? picture.indices : picture.pixels).shape(), input, options.layout).channels > 1)
    return false;
  if (!isFloat(input.type)) return true;
  if (showsItsIndices(picture)) return false;
  refuse(std::format(
      "has a palette, and input \"{0}\" could take its indices, as labels, or its colours as grey\n"
      "  choose with --palette {0}=indices or --palette {0}=colours",
      input.name));
}

/// The scale for a bool input, which maps the pixels that count as true to at least 1/2.
double maskScale(const Picture& picture, const Levels& levels, double white, const ValueInfo& input) {
  if (picture.isLossy) return 1 / white;
  if (levels.isTwoTone) return white;
  refuse(
      std::format("has several levels besides black, but input \"{0}\" takes bools\n"
                  "  --scale {0}=1 makes them all true, and --scale {0}={1:.4g} those from half of white up",
                  input.name, 1 / white));
}

/// The scale where the user gave none. Throws if every choice would be a guess.
double usualScale(const Picture& picture, const Levels& levels, int64_t channels, const ValueInfo& input,
                  const FileOptions& options) {
  if (!hasWhite(picture.pixels.type())) {
    if (isFloat(input.type) || (!isFloat(picture.pixels.type()) && input.type != DataType::Bool)) return 1;
    refuse(std::format("holds {1}, but input \"{0}\" takes {2}\n  give the factor, as in --scale {0}=255",
                       input.name, nameOf(picture.pixels.type()), nameOf(input.type)));
  }
  const int bits = options.bits.value_or(bitsOf(picture.pixels.type()));
  const double white = whiteOf(bits);
  if (input.type == DataType::Bool) return maskScale(picture, levels, white, input);
  if (isFloat(input.type)) {
    if (levels.largest == 1 && !picture.isLossy && !options.bits) {
      refuse(
          std::format("holds only 0 and 1, which input \"{0}\" would get as 0 and {1:.2g}\n"
                      "  for a mask give --bits {0}=1, and for a dark picture --bits {0}={2}",
                      input.name, 1 / white, bits));
    }
    return 1 / white;
  }
  if (isLabelType(input.type) && picture.narrowBits > 0) return whiteOf(picture.narrowBits) / white;
  if (sizeOf(input.type) > 1 || bits <= 8) return 1;
  // Colour in 16 bits is a photo. Grey may be depths or labels.
  if (coloursOf(channels) == 1 && !levels.fitsEightBits && !options.bits) {
    refuse(
        std::format("has 16-bit values up to {1}, which would be lost in the 8 bits of input \"{0}\"\n"
                    "  --scale {0}=1 keeps them as they are, and --bits {0}=16 scales them down",
                    input.name, levels.largest));
  }
  note(options, std::format("it was reduced from {} bits to 8", bits));
  return 255 / white;
}

/// A column of 256 pixels, each with its number in every channel.
Tensor allLevels(int64_t channels) {
  const Tensor levels = Tensor::allocate(DataType::U8, {256});
  std::iota(levels.mutableData<uint8_t>(), levels.mutableData<uint8_t>() + levels.size(), 0);
  return levels.strided({256, 1, channels}, {1, 0, 0});
}

/// Converts 8-bit pixels with a `table` of what `allLevels` converts to, into the layout of `fit`.
Tensor lookUpAll(const Tensor& pixels, const Tensor& table, const Fit& fit, const FileOptions& options) {
  const int64_t given = pixels.shape()[2];
  Shape sources;
  for (int64_t channel = 0; channel < fit.channels; ++channel) {
    const bool isAlpha = channel == coloursOf(fit.channels);
    sources.push_back(isAlpha ? given - 1 : given < 3 ? 0 : ordered(channel, fit.channels, options));
  }
  const Shape shape{pixels.shape()[0], pixels.shape()[1], fit.channels};
  Tensor tensor = Tensor::allocate(table.type(), fit.placement.spread(shape, 1));
  lookUpPixels(pixels, sources, table, tensor.strided(shape, fit.placement.collect(tensor.strides())));
  return tensor;
}

}  // namespace

Tensor tensorOfPicture(const Picture& picture, const ValueInfo& input, const FileOptions& options) {
  checkBits(options);
  const DataType type = input.type;
  const bool readsIndices = takesIndices(picture, input, options);
  const Tensor& source = readsIndices ? picture.indices : picture.pixels;
  const Fit fit = fitTo(source.shape(), input, options.layout);
  const int64_t channels = fit.channels;
  const int64_t given = source.shape()[2];
  if (options.bits && !hasWhite(source.type()))
    refuse(std::format("holds {}, for which --bits has no meaning", nameOf(source.type())));
  const bool needsAllLevels = options.bits || source.type() == DataType::U16 || isLabelType(type);
  const Levels levels = hasWhite(source.type()) ? levelsOf(source, needsAllLevels) : Levels();
  if (options.bits && levels.largest > whiteOf(*options.bits))
    refuse(std::format("has pixels up to {}, which {} bits do not hold", levels.largest, *options.bits));
  if (levels.hasColour && coloursOf(channels) == 1 && isLabelType(type) && !options.scale &&
      options.palette != PaletteUse::Colours) {
    refuse(
        std::format("has colours, which are no labels for input \"{0}\"\n"
                    "  save the labels as grey or with a palette, or give --scale {0}=1 for its grey levels",
                    input.name));
  }
  if (readsIndices) note(options, "its palette indices were read, not its colours");
  if (hasAlpha(given) && !hasAlpha(channels)) note(options, "its alpha channel was dropped");
  if (coloursOf(given) > coloursOf(channels)) note(options, "it was converted to grey");
  if (coloursOf(given) < coloursOf(channels)) note(options, "it is grey, and was repeated for each colour");

  const bool keepsLevels = options.scale || (readsIndices && type != DataType::Bool);
  const Picture read{.pixels = source, .narrowBits = picture.narrowBits, .isLossy = picture.isLossy};
  const Mapping mapping =
      mappingFor(keepsLevels ? 1 : usualScale(read, levels, channels, input, options), channels, options);
  const double white = hasWhite(source.type()) ? whiteOf(options.bits.value_or(bitsOf(source.type()))) : 1;
  const std::pair<double, double> limits = reference::limitsOf<double>(type);
  const auto convert = [&](std::span<const double> pixel, int64_t channel) {
    const auto at = static_cast<size_t>(channel);
    const double level = channelOf(pixel, ordered(channel, channels, options), channels, white);
    const double value = level * mapping.factor[at] + mapping.offset[at];
    if (isFloat(type)) return value;
    if (type == DataType::Bool) return value >= 0.5 ? 1.0 : 0.0;
    const double whole = std::nearbyint(value);
    if (!(whole >= limits.first && whole <= limits.second))
      refuse(std::format("a pixel becomes {}, which input \"{}\" cannot hold: it takes {}", whole, input.name,
                         describe(input)));
    return whole;
  };
  const bool unchanged = type == source.type() && channels == given && !options.bgr && mapping.isIdentity();
  const bool alwaysFits = isFloat(type) || (type == DataType::U8 && mapping.isIdentity());
  if (!unchanged && alwaysFits && source.type() == DataType::U8 && coloursOf(given) <= coloursOf(channels))
    return lookUpAll(source, mapPixels(allLevels(given), type, channels, convert), fit, options);
  const Tensor pixels = unchanged ? source : mapPixels(source, type, channels, convert);
  const Tensor tensor =
      pixels.strided(fit.placement.spread(pixels.shape(), 1), fit.placement.spread(pixels.strides(), 0));
  return unchanged ? tensor : tensor.dense();
}

}  // namespace warpweld::io
