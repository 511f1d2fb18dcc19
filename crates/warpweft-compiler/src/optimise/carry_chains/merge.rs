//! Replaces each digit that is only added again by the terms of its column, so that it need not be computed.
//!
//! A digit is `sum - 2^32 * carry`. So if column `B` adds the digit of column `A`, and `M` is `B` with the terms of `A` in
//! its place, then `B` and `M` have the same digit, and `carry(B) = carry(M) - carry(A)`. Where both carries go on to the
//! next place, as in any long addition, `carry(A)` cancels, and `A` is dead. Where it does not cancel, as when a sum wraps,
//! `A` has to be computed after all. Its digit is then kept, and the merging starts again.

use super::columns::Columns;
use super::read::Reading;
use super::sums::{ColumnId, Sum, Term, Word};

/// The most terms that one column passes to another. Without a limit, a long sum would take quadratic time.
const MOST_TERMS: usize = 256;

/// The merged sum of each column that has to be computed.
///
/// Products and carries have the coefficient 1, and each is in one sum. So the carries link the columns into trees.
pub(super) type Merged = Vec<Option<Sum>>;

pub(super) fn merge(reading: &Reading) -> Merged {
    let columns = &reading.columns;
    let results =
        Vec::from_iter(reading.results.iter().flat_map(|(_, words)| words).filter_map(|&word| {
            match word {
                Word::Digit(column) => Some(column),
                _ => None,
            }
        }));
    let mut merges = only_added_once(columns, &results);
    loop {
        let sums = substitute(columns, &mut merges);
        let is_live = liveness(columns, &results, |column| &sums[column]);
        let live = || (0..sums.len()).filter(|&column| is_live[column]);
        let mut kept = Vec::from_iter(live().filter(|&column| merges[column]));
        if kept.is_empty() {
            // No instruction subtracts a product, or a carry.
            for column in live() {
                let negative = sums[column].terms.iter().filter(|&&(_, times)| times < 0);
                let terms = negative.filter(|(term, _)| !matches!(term, Term::Word(_)));
                kept.extend(
                    terms.map(|&(term, _)| subtracted(columns, &merges, &sums, column, term)),
                );
            }
        }
        if kept.is_empty() {
            return sums.into_iter().zip(is_live).map(|(sum, live)| live.then_some(sum)).collect();
        }
        kept.into_iter().for_each(|column| merges[column] = false);
    }
}

/// Whether the results depend on each column.
fn liveness<'a>(
    columns: &'a Columns,
    results: &[ColumnId],
    sum: impl Fn(ColumnId) -> &'a Sum,
) -> Vec<bool> {
    let mut is_live = vec![false; columns.all.len()];
    results.iter().for_each(|&column| is_live[column] = true);
    for column in (0..is_live.len()).rev() {
        if is_live[column] {
            let needed = columns.operands(sum(column)).chain(sum(column).carries());
            needed.for_each(|needed| is_live[needed] = true);
        }
    }
    is_live
}

/// Whether each column's digit has no use but to be added or subtracted once, in its own block.
fn only_added_once(columns: &Columns, results: &[ColumnId]) -> Vec<bool> {
    let is_live = liveness(columns, results, |column| &columns.all[column].sum);
    let mut uses = vec![0; is_live.len()];
    results.iter().for_each(|&column| uses[column] += 2);
    for (column, _) in columns.all.iter().zip(is_live).filter(|&(_, is_live)| is_live) {
        columns.factors(&column.sum).for_each(|factor| uses[factor] += 2);
        for digit in column.sum.digits() {
            let times = column.sum.coefficient(Term::Word(Word::Digit(digit))).abs();
            uses[digit] += if columns.all[digit].block == column.block { times } else { 2 };
        }
    }
    uses.into_iter().map(|uses| uses == 1).collect()
}

/// Each column's sum, with the digits in `merges` replaced. Its carries are those of these new sums.
/// A sum that gets too long is taken out of `merges`.
fn substitute(columns: &Columns, merges: &mut [bool]) -> Vec<Sum> {
    // A column's old sum is its new sum plus 2^32 times its correction.
    let (mut sums, mut corrections) = (Vec::<Sum>::new(), Vec::<Sum>::new());
    for column in &columns.all {
        let (mut sum, mut correction) = (Sum::constant(column.sum.constant), Sum::default());
        for &(term, times) in &column.sum.terms {
            match term {
                Term::Word(Word::Digit(digit)) if merges[digit] => {
                    sum.add(&sums[digit], times);
                    match columns.all[digit].max {
                        Some(_) => correction.add(&corrections[digit], times),
                        None => correction.add_term(Term::Carry(digit), -times),
                    }
                }
                Term::Carry(from) => {
                    sum.add_term(term, times);
                    sum.add(&corrections[from], times);
                }
                _ => sum.add_term(term, times),
            }
        }
        merges[sums.len()] &= sum.terms.len() <= MOST_TERMS;
        sums.push(sum);
        corrections.push(correction);
    }
    sums
}

/// The merged digit whose subtraction has made a term of this column negative.
fn subtracted(
    columns: &Columns,
    merges: &[bool],
    sums: &[Sum],
    mut column: ColumnId,
    term: Term,
) -> ColumnId {
    loop {
        let sum = &columns.all[column].sum;
        let source =
            sum.digits().find(|&digit| merges[digit] && sums[digit].coefficient(term) != 0);
        column = source.expect("a product or a carry is positive in the column that first has it");
        if sum.coefficient(Term::Word(Word::Digit(column))) < 0 {
            return column;
        }
    }
}
