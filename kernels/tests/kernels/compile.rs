//! Compiles every kind of kernel to machine code, which needs NVRTC but no GPU.

use gleaner_kernels::{
    Condition, Filter, Form, Gpus, Kernel, Kind, Metric, Side, Similarity, Theta, Value, Wanted, compile,
};

use crate::theta::{FUNCTIONS, OPERATORS, double, low_sine, within};

/// Every function, operator and kind of number.
fn everything() -> Theta {
    let input = |side| double(Form::Input(side, 0));
    let both = |operator| Form::Binary(operator, Box::new([input(Side::Build), input(Side::Probe)]));
    let calls = FUNCTIONS.map(|(function, _)| double(Form::Call(function, Box::new(input(Side::Build)))));
    let kinds = [Kind::Float64, Kind::Float32, Kind::Exact { above: -128.0, below: 128.0 }];
    let operations = kinds.into_iter().flat_map(|kind| OPERATORS.map(|(op, _)| Value { kind, form: both(op) }));
    let tests = calls.into_iter().chain(operations).map(|value| Condition::AtMost(value, double(Form::Literal(1.0))));
    Theta::new(Condition::All(vec![Condition::Any(tests.collect()), low_sine()]), [1, 1]).unwrap()
}

#[test]
fn every_kernel_compiles_for_old_and_new_cards() {
    // SAFETY: loading NVRTC runs only its own initialisers.
    let has_compiler = unsafe { cudarc::nvrtc::sys::is_culib_present() };
    assert!(has_compiler, "put the lib folder of PyPI's nvidia-cuda-nvrtc on LD_LIBRARY_PATH");
    let gpus = Gpus::default();
    let similarity = Similarity::new(Metric::Distance, true, Wanted::Threshold(1.0), &gpus).source();
    let filter = Filter::new(low_sine(), 1, &gpus).unwrap().source().to_owned();
    for (source, capabilities) in [
        (similarity, &[75, 86, 90, 120][..]),
        (within(1.0).source(), &[75, 90]),
        (filter, &[75, 90]),
        (everything().source(), &[86]),
    ] {
        for &capability in capabilities {
            assert!(compile(&source, capability).unwrap().starts_with(b"\x7fELF"));
        }
    }
    assert!(compile("KERNEL { nonsense }", 90).unwrap_err().contains("nonsense"));
}

#[test]
fn literals_are_parameters() {
    assert_eq!(within(1.0).source(), within(2.0).source());
}
