//! The fuzz targets on seeded inputs.

use crate::simulation::seeds;

fn try_random(target: fn(&[u8]), inputs: u64, length: usize) {
    for seed in seeds(inputs) {
        let mut input = vec![0; length];
        fastrand::Rng::with_seed(seed).fill(&mut input);
        let outcome = std::panic::catch_unwind(|| target(&input));
        assert!(outcome.is_ok(), "seed {seed}");
    }
}

#[test]
fn any_operations_match_the_model() {
    try_random(super::operations, 10, 100);
}

#[test]
fn no_damage_to_a_segment_panics_or_changes_a_row_unseen() {
    try_random(super::segment, 150, 5);
}

#[test]
fn no_damage_to_a_sealed_file_panics_or_changes_a_row_unseen() {
    try_random(super::sealed_file, 150, 5);
}

#[test]
fn any_value_expands_as_serde_json_reads_it() {
    try_random(super::expansion, 300, 3);
}

#[test]
fn a_negative_position_in_parquets_footer_is_an_error() {
    super::sealed_file(&[35, 1, 198, 199]);
}
