from longrnn.hardware.fusions import scratch_bytes

PROGRAM = """
%product (a: f32[50,8], b: bf16[8,300]) -> f32[50] {
  %a = f32[50,8]{1,0} parameter(0)
  %b = bf16[8,300]{1,0} parameter(1)
  %logits = f32[50,300]{1,0} dot(%a, %b), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  %wide = f32[50,300,9]{2,1,0} broadcast(%logits), dimensions={0,1}
  ROOT %sums = f32[50,300,7]{2,1,0} reduce(%wide), dimensions={2}
}

ENTRY %main (a: f32[50,8], b: bf16[8,300]) -> f32[50] {
  %own = f32[9000,9000]{1,0} exponential(%a)
  ROOT %result = f32[50,300,7]{2,1,0} fusion(%a, %b), kind=kCustom, calls=%product
}
"""


def test_a_library_fusion_takes_its_inner_result_and_a_packed_right_side():
    assert scratch_bytes(PROGRAM) == 50 * 300 * 4 + 8 * 300 * 2
    assert scratch_bytes(PROGRAM.replace("kCustom", "kLoop")) == 0
