//! Compiles a kernel with NVRTC. It gives machine code, since PTX would be compiled again by the
//! driver, which may be too old for it and which writes a cache in the user's home.

use std::ffi::{CStr, CString};

use cudarc::nvrtc::{result, sys};

/// For a compute capability such as 86. NVRTC must be present.
pub fn compile(source: &str, capability: i32) -> Result<Vec<u8>, String> {
    let source = CString::new([include_str!("common.cu"), source].concat()).map_err(|error| error.to_string())?;
    let program = result::create_program(&source, None).map_err(|error| format!("NVRTC answered {:?}", error.0))?;
    // A fused multiply-add rounds once where SQL rounds twice.
    let mut options = vec![format!("--gpu-architecture=sm_{capability}"), "--fmad=false".into()];
    let mut version = (0, 0);
    // SAFETY: it writes two numbers.
    _ = unsafe { sys::nvrtcVersion(&mut version.0, &mut version.1) };
    // From this version NVRTC would keep a cache in the user's home too.
    options.extend((version >= (12, 9)).then(|| "--no-cache".into()));
    // SAFETY: the program lives until its last use here, and NVRTC writes as many bytes as it says.
    unsafe {
        let compiled = result::compile_program(program, &options).and_then(|()| {
            let mut size = 0;
            sys::nvrtcGetCUBINSize(program, &mut size).result()?;
            let mut binary = vec![0u8; size];
            sys::nvrtcGetCUBIN(program, binary.as_mut_ptr().cast()).result().map(|()| binary)
        });
        let compiled = compiled.map_err(|error| {
            let mut log = result::get_program_log(program).unwrap_or_default();
            log.push(0);
            let log = CStr::from_ptr(log.as_ptr()).to_string_lossy();
            format!("NVRTC answered {:?}: {}", error.0, log.lines().find(|line| line.contains("error")).unwrap_or(""))
        });
        _ = result::destroy_program(program);
        compiled
    }
}
