"""The same two genes, in a small clean file of each format."""

FASTA = ">c1 some text\nATGAAATAAC\nCTTATTTCAT\n>c2\nACGT\n"
GFF = (
    "##gff-version 3\n##sequence-region c1 1 20\nc1\t.\tgene\t1\t9\t.\t+\t.\tID=g\n"
    "c1\t.\tCDS\t1\t9\t.\t+\t0\tID=a\nc1\t.\tCDS\t12\t20\t.\t-\t0\tID=b\n"
)
BED = 'track name="x y"\nc1\t0\t9\ta\t0\t+\nc1\t11\t20\tb\t0\t-\n'
GTF = (
    'c1\t.\tCDS\t1\t6\t.\t+\t0\tgene_id "a"; transcript_id "a1";\n'
    'c1\t.\tstop_codon\t7\t9\t.\t+\t0\tgene_id "a"; transcript_id "a1";\n'
    'c1\t.\tCDS\t15\t20\t.\t-\t0\tgene_id "b"; transcript_id "b1";\n'
    'c1\t.\tstop_codon\t12\t14\t.\t-\t0\tgene_id "b"; transcript_id "b1";\n'
)
GENBANK = """\
LOCUS       c1                        20 bp    DNA     linear   SYN 01-JAN-2000
FEATURES             Location/Qualifiers
     source          1..20
     CDS             1..9
                     /note="one
                     /pseudo line in quotes"
     CDS             complement(12..
                     20)
ORIGIN
        1 atgaaataac cttatttcat
//
LOCUS       c2                         4 bp    DNA     linear   SYN 01-JAN-2000
ORIGIN
        1 acgt
//
"""
