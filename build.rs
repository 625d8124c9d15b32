fn main() {
    println!("cargo:rerun-if-changed=ffi");
    cc::Build::new().file("ffi/verbs_shim.c").file("ffi/rdma_cm_shim.c").compile("rdmaperf_shim");
    println!("cargo:rustc-link-lib=rdmacm");
    println!("cargo:rustc-link-lib=ibverbs");
}
