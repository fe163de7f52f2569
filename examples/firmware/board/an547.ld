MEMORY {
    ITCM (rx) : ORIGIN = 0x00000000, LENGTH = 512K
    DTCM (rw) : ORIGIN = 0x20000000, LENGTH = 512K
    SRAM (rw) : ORIGIN = 0x21000000, LENGTH = 4M
}

ENTRY(reset)

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text .text.*) } > ITCM
    .rodata : { *(.rodata .rodata.*) } > ITCM
    .ARM.exidx : { *(.ARM.exidx*) } > ITCM

    .data : ALIGN(4) { data_start = .; *(.data .data.*) . = ALIGN(4); data_end = .; } > DTCM AT > ITCM
    data_image = LOADADDR(.data);
    .bss (NOLOAD) : ALIGN(4) { bss_start = .; *(.bss .bss.* COMMON) . = ALIGN(4); bss_end = .; } > DTCM
    .stack (NOLOAD) : ALIGN(8) { stack_limit = .; . += 32K; stack_top = .; } > DTCM

    .sram (NOLOAD) : { *(.sram) } > SRAM
}
