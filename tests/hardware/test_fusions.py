import pytest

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


@pytest.mark.parametrize(("columns", "share"), [(1000, 32), (12_000, 2), (30_002, 1), (200_000, 1)])
def test_a_sum_over_rows_takes_partial_sums_up_to_a_whole_copy(columns, share):
    program = f"""
%sum (a: f32[8,16,{columns}]) -> f32[{columns}] {{
  %a = f32[8,16,{columns}]{{2,1,0}} parameter(0)
  %zero = f32[] parameter(1)
  ROOT %sums = f32[{columns}]{{0}} reduce(%a, %zero), dimensions={{0,1}}, to_apply=%add
}}
ROOT %result = f32[{columns}]{{0}} fusion(%a), kind=kCustom, calls=%sum
"""
    assert scratch_bytes(program) == 8 * 16 * columns * 4 // share
    assert scratch_bytes(program.replace("dimensions={0,1}", "dimensions={2}")) < 4 * columns
