//! Numbers as programs write them, which most are.

/// A number such as `-12.50`, of at most 18 digits.
///
/// It has no plus, exponent, mark of thousands or needless zero at its start, and is not a negative zero.
/// So two of them are equal only if their texts are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Plain {
    /// Its value without the point.
    pub(crate) unscaled: i64,
    pub(crate) whole_digits: u8,
    pub(crate) scale: u8,
}

const MOST_DIGITS: usize = 18;

/// Ten to the power of each scale.
const POWERS: [i64; MOST_DIGITS + 1] = {
    let (mut powers, mut scale) = ([1; MOST_DIGITS + 1], 1);
    while scale <= MOST_DIGITS {
        powers[scale] = 10 * powers[scale - 1];
        scale += 1;
    }
    powers
};

impl Plain {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (number, length) = Self::at_start(text.as_bytes())?;
        (length == text.len()).then_some(number)
    }

    /// The one that a text begins with, and its length.
    #[inline(always)]
    pub(crate) fn at_start(text: &[u8]) -> Option<(Self, usize)> {
        let (is_negative, mut value) = (text.first() == Some(&b'-'), 0i64);
        let mut end_of_digits = |mut at: usize| {
            while let Some(digit @ b'0'..=b'9') = text.get(at) {
                value = value.wrapping_mul(10).wrapping_add(i64::from(digit - b'0'));
                at += 1;
            }
            at
        };
        let start = usize::from(is_negative);
        let point = end_of_digits(start);
        let end = match text.get(point) {
            Some(b'.') => end_of_digits(point + 1),
            _ => point,
        };
        let (whole_digits, scale) = (point - start, end.saturating_sub(point + 1));
        let is_plain = (whole_digits == 1 || whole_digits > 1 && text[start] != b'0')
            && end != point + 1
            && whole_digits + scale <= MOST_DIGITS
            && !(is_negative && value == 0);
        is_plain.then(|| {
            let number = Self {
                unscaled: if is_negative { -value } else { value },
                whole_digits: whole_digits as u8,
                scale: scale as u8,
            };
            (number, end)
        })
    }

    /// The length of its text.
    pub(crate) fn length(self) -> usize {
        let marks = u8::from(self.unscaled < 0) + u8::from(self.scale > 0);
        usize::from(self.whole_digits + self.scale + marks)
    }

    /// Whether it has so few digits that every such number fits a DOUBLE.
    pub(crate) fn is_short(self) -> bool {
        self.whole_digits + self.scale <= 15
    }

    /// Whether its point could be a mark of thousands, as in `1.250`.
    pub(crate) fn is_ambiguous(self) -> bool {
        self.scale == 3 && (1000..1_000_000).contains(&self.unscaled.abs())
    }

    /// The nearest DOUBLE, if it is short. Both sides of the division are then exact.
    pub(crate) fn double(self) -> Option<f64> {
        (self.is_short()).then(|| self.unscaled as f64 / POWERS[usize::from(self.scale)] as f64)
    }

    /// It times ten to the power of `scale`, if that adds up to 18 zeros and rounds nothing.
    pub(crate) fn scaled(self, scale: i8) -> Option<i128> {
        let zeros = usize::from(u8::try_from(scale).ok()?.checked_sub(self.scale)?);
        Some(i128::from(self.unscaled) * i128::from(*POWERS.get(zeros)?))
    }
}
