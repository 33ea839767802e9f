//! Partition transforms, against the specification's values and the `iceberg` crate's.

use iceberg::spec::{Datum, PrimitiveLiteral, PrimitiveType, Transform};
use iceberg::transform::create_transform_function;
use inlay_iceberg::partition::{apply, source_range};
use inlay_iceberg::values::{from_array, to_array};
use rand::prelude::*;

fn ours(transform: Transform, value: &Datum) -> PrimitiveLiteral {
    let array = to_array(value.data_type(), [None, Some(value.literal())].into_iter()).unwrap();
    let result = apply(transform, &array).unwrap();
    assert!(result.is_null(0));
    from_array(value.data_type(), &result, 1).unwrap().unwrap()
}

fn decimal(unscaled: i128) -> Datum {
    Datum::try_from_bytes(
        &unscaled.to_be_bytes(),
        PrimitiveType::Decimal {
            precision: 38,
            scale: 2,
        },
    )
    .unwrap()
}

#[test]
fn hashes_are_those_of_the_specification() {
    let cases = [
        (Datum::int(34), 2017239379),
        (Datum::long(34), 2017239379),
        (decimal(1420), -500754589),
        (Datum::date_from_str("2017-11-16").unwrap(), -653330422),
        (Datum::time_from_str("22:31:08").unwrap(), -662762989),
        (
            Datum::timestamp_from_str("2017-11-16T22:31:08").unwrap(),
            -2047944441,
        ),
        (
            Datum::timestamp_from_str("2017-11-16T22:31:08.000001").unwrap(),
            -1207196810,
        ),
        (
            Datum::timestamptz_from_str("2017-11-16T14:31:08-08:00").unwrap(),
            -2047944441,
        ),
        (Datum::string("iceberg"), 1210000089),
        (
            Datum::uuid_from_str("f79c3e09-677c-4bbd-a479-3f349cb785e7").unwrap(),
            1488055340,
        ),
        (Datum::fixed([0, 1, 2, 3]), -188683207),
        (Datum::binary([0, 1, 2, 3]), -188683207),
    ];
    for (value, hash) in cases {
        assert_eq!(
            ours(Transform::Bucket(i32::MAX as u32), &value),
            PrimitiveLiteral::Int(hash & i32::MAX),
            "{value}"
        );
    }
}

#[test]
fn truncation_is_that_of_the_specification() {
    let cases = [
        (10, Datum::int(1), Datum::int(0)),
        (10, Datum::int(-1), Datum::int(-10)),
        (10, Datum::long(-1), Datum::long(-10)),
        (50, decimal(1065), decimal(1050)),
        (3, Datum::string("iceberg"), Datum::string("ice")),
        (3, Datum::binary([1, 2, 3, 4, 5]), Datum::binary([1, 2, 3])),
    ];
    for (width, value, expected) in cases {
        assert_eq!(
            &ours(Transform::Truncate(width), &value),
            expected.literal()
        );
    }
    let least = to_array(
        &PrimitiveType::Int,
        [Some(&PrimitiveLiteral::Int(i32::MIN))].into_iter(),
    )
    .unwrap();
    assert!(apply(Transform::Truncate(10), &least).is_err());
}

#[test]
fn random_values_agree_with_the_iceberg_crate_and_lie_in_the_range_of_their_partition() {
    use Transform::{Bucket, Day, Hour, Month, Truncate, Year};
    let rng = &mut StdRng::seed_from_u64(3);
    for _ in 0..3000 {
        let (bucket, truncate) = (
            Bucket(rng.random_range(1..1000)),
            Truncate(rng.random_range(1..20)),
        );
        // Half of the times lie at the edge of an hour or a day.
        let day = rng.random_range(-719_000..2_932_000);
        let within = *[
            0,
            1,
            3_599_999_999,
            86_399_999_999,
            rng.random_range(0..86_400_000_000),
        ]
        .choose(rng)
        .unwrap();
        let micros = i64::from(day) * 86_400_000_000 + within;
        let text: String = (0..rng.random_range(0..25))
            .map(|_| ['a', 'é', '京', char::MAX].choose(rng).unwrap())
            .collect();
        let cases: [(Datum, &[Transform]); 7] = [
            (Datum::int(rng.random::<i32>() / 2), &[bucket, truncate]),
            (Datum::long(rng.random::<i64>() / 2), &[bucket, truncate]),
            (
                decimal(rng.random::<i128>() >> rng.random_range(10..127)),
                &[bucket, truncate],
            ),
            (Datum::string(text), &[bucket, truncate]),
            (Datum::date(day), &[bucket, Year, Month, Day]),
            (
                Datum::timestamp_micros(micros),
                &[bucket, Year, Month, Day, Hour],
            ),
            (
                Datum::timestamptz_micros(micros),
                &[bucket, Year, Month, Day, Hour],
            ),
        ];
        for (value, transform) in cases
            .iter()
            .flat_map(|(value, all)| all.iter().map(move |transform| (value, *transform)))
        {
            let (ours, theirs) = (
                ours(transform, value),
                create_transform_function(&transform).unwrap(),
            );
            assert_eq!(
                &ours,
                theirs.transform_literal_result(value).unwrap().literal(),
                "{transform} of {value}"
            );
            let (min, max) = source_range(transform, value.data_type(), &ours);
            assert_eq!(min.is_none(), transform == bucket);
            assert!(
                min.is_none_or(|min| min <= *value.literal())
                    && max.is_none_or(|max| max >= *value.literal())
            );
        }
    }
}
