//! Only time that the evidence covers is counted or judged.
