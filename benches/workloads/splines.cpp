// Has the shape of a quantum Monte Carlo code: a few large kernels with complex arithmetic, in
// templates, among much more host code.
#include "splines.h"

namespace orbitals {

template <typename T> struct Weights {
  T value[4], slope[4], curve[4];
};

template <typename T> inline Weights<T> weights_at(T t, T scale) {
  Weights<T> w;
  const T u = 1 - t;
  w.value[0] = u * u * u / 6;
  w.value[1] = (3 * t * t * t - 6 * t * t + 4) / 6;
  w.value[2] = (3 * u * u * u - 6 * u * u + 4) / 6;
  w.value[3] = t * t * t / 6;
  w.slope[0] = -scale * u * u / 2;
  w.slope[1] = scale * t * (3 * t - 4) / 2;
  w.slope[2] = -scale * u * (3 * u - 4) / 2;
  w.slope[3] = scale * t * t / 2;
  w.curve[0] = scale * scale * u;
  w.curve[1] = scale * scale * (3 * t - 2);
  w.curve[2] = scale * scale * (3 * u - 2);
  w.curve[3] = scale * scale * t;
  return w;
}

template <typename T, int Cells> class Splines {
public:
  using Complex = std::complex<T>;

  explicit Splines(int count) : count_(count), coefficients_(count * Cells * Cells * Cells) {}

  void values(const T *place, Complex *out) const;
  void derivatives(const T *place, Complex *out) const;
  Complex overlap(const Complex *left, const Complex *right) const;
  void read(std::istream &input);
  std::string summary() const;

private:
  int count_;
  std::vector<Complex> coefficients_;
  std::map<std::string, std::vector<T>> attributes_;
  std::unordered_map<std::string, std::function<T(T)>> scalings_;
};

template <typename T, int Cells> void Splines<T, Cells>::values(const T *place, Complex *out) const {
  const Complex *c = coefficients_.data();
  const int n = count_;
#pragma omp target teams distribute map(to : c[0 : n * Cells * Cells * Cells], place[0 : 3]) map(from : out[0 : n])
  for (int team = 0; team < (n + 127) / 128; ++team) {
    const Weights<T> x = weights_at<T>(place[0], Cells), y = weights_at<T>(place[1], Cells),
                     z = weights_at<T>(place[2], Cells);
#pragma omp parallel for
    for (int s = team * 128; s < std::min(n, team * 128 + 128); ++s) {
      Complex sum = 0;
      for (int i = 0; i < 4; ++i)
        for (int j = 0; j < 4; ++j)
          for (int k = 0; k < 4; ++k)
            sum += c[((i * Cells + j) * Cells + k) * n + s] * (x.value[i] * y.value[j] * z.value[k]);
      const T angle = T(0.7319) * s * (place[0] + place[1] + place[2]);
      out[s] = sum * Complex(std::cos(angle), std::sin(angle));
    }
  }
}

template <typename T, int Cells> void Splines<T, Cells>::derivatives(const T *place, Complex *out) const {
  const Complex *c = coefficients_.data();
  const int n = count_;
#pragma omp target teams distribute map(to : c[0 : n * Cells * Cells * Cells], place[0 : 3]) map(from : out[0 : 4 * n])
  for (int team = 0; team < (n + 127) / 128; ++team) {
    const Weights<T> x = weights_at<T>(place[0], Cells), y = weights_at<T>(place[1], Cells),
                     z = weights_at<T>(place[2], Cells);
#pragma omp parallel for
    for (int s = team * 128; s < std::min(n, team * 128 + 128); ++s) {
      Complex dx = 0, dy = 0, dz = 0, laplacian = 0;
      for (int i = 0; i < 4; ++i)
        for (int j = 0; j < 4; ++j)
          for (int k = 0; k < 4; ++k) {
            const Complex v = c[((i * Cells + j) * Cells + k) * n + s];
            dx += v * (x.slope[i] * y.value[j] * z.value[k]);
            dy += v * (x.value[i] * y.slope[j] * z.value[k]);
            dz += v * (x.value[i] * y.value[j] * z.slope[k]);
            laplacian += v * (x.curve[i] * y.value[j] * z.value[k] + x.value[i] * y.curve[j] * z.value[k] +
                              x.value[i] * y.value[j] * z.curve[k]);
          }
      const Complex phase = std::polar(T(1), s * place[0]), wave(0, s);
      out[s] = phase * (dx + wave * dy);
      out[n + s] = phase * (dy + wave * dz);
      out[2 * n + s] = phase * (dz + wave * dx);
      out[3 * n + s] = phase * (laplacian + T(2) * wave * (dx + dy + dz));
    }
  }
}

template <typename T, int Cells>
std::complex<T> Splines<T, Cells>::overlap(const Complex *left, const Complex *right) const {
  const int n = count_;
  T real = 0, imaginary = 0;
#pragma omp target teams distribute parallel for reduction(+ : real, imaginary) map(to : left[0 : n], right[0 : n])
  for (int s = 0; s < n; ++s) {
    const Complex product = std::conj(left[s]) * right[s] / (T(1) + std::abs(right[s]));
    real += product.real();
    imaginary += product.imag();
  }
  return {real, imaginary};
}

template <typename T, int Cells> void Splines<T, Cells>::read(std::istream &input) {
  for (std::string line; std::getline(input, line);) {
    std::istringstream words(line);
    std::string name;
    words >> name;
    std::vector<T> numbers{std::istream_iterator<T>(words), {}};
    if (numbers.empty())
      throw std::runtime_error("no numbers for " + name);
    std::stable_sort(numbers.begin(), numbers.end(), [](T a, T b) { return std::abs(a) < std::abs(b); });
    scalings_[name] = [largest = numbers.back()](T x) { return x / largest; };
    attributes_[name] = std::move(numbers);
  }
  std::mt19937 generator(attributes_.size());
  std::normal_distribution<T> noise;
  std::generate(coefficients_.begin(), coefficients_.end(), [&] { return Complex(noise(generator), 0); });
}

template <typename T, int Cells> std::string Splines<T, Cells>::summary() const {
  std::vector<std::pair<T, std::string>> rows;
  for (const auto &[name, numbers] : attributes_)
    rows.emplace_back(scalings_.at(name)(std::accumulate(numbers.begin(), numbers.end(), T(0))), name);
  std::sort(rows.begin(), rows.end());
  std::ostringstream text;
  for (const auto &[sum, name] : rows)
    text << std::setw(20) << name << std::setprecision(Cells) << sum << '\n';
  return text.str();
}

template class Splines<float, 8>;
template class Splines<double, 8>;

} // namespace orbitals
