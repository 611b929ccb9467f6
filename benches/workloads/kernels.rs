//! Generates a file of many small kernels.

const SHAPES: [(&str, &str); 6] = [
    ("", "a[i] = K * b[i] + c[i];"),
    ("", "a[i] += K * (b[i + 1] - 2 * b[i] + b[i - 1]);"),
    ("", "a[i] = b[i] > K ? b[i] : c[i];"),
    ("", "a[n - i] = K * b[i] * c[n - i];"),
    ("", "a[i] = (b[i] - c[i]) / (K + b[i] * b[i]);"),
    (" reduction(+ : sum)", "sum += K * a[i] * b[i];"),
];

fn kernel(number: usize) -> String {
    let (clause, body) = SHAPES[number % SHAPES.len()];
    format!(
        "double kernel{number}(double *a, const double *b, const double *c, int n) {{\n  double sum = 0;\n\
             #pragma omp target teams distribute parallel for{clause} is_device_ptr(a, b, c)\n  \
             for (int i = 1; i < n; ++i)\n    {}\n  return sum;\n}}\n",
        body.replace('K', &format!("1.{number:04}"))
    )
}

/// Functions with one small kernel each. No two are equal.
pub fn kernels(numbers: std::ops::Range<usize>) -> String {
    numbers.map(kernel).collect()
}
